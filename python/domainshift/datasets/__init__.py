"""Data with a known shift: built in (``load_``), downloaded (``fetch_``) or generated (``make_``).

Every function returns a :class:`~sklearn.utils.Bunch` with ``X``, ``y`` and ``domains``.
"""

from ._amazon_reviews import fetch_amazon_reviews
from ._amazon_text import fetch_amazon_text
from ._colored_digits import make_colored_digits
from ._heart_disease import fetch_heart_disease
from ._linear_gaussian import make_linear_gaussian
from ._mnist_sample import fetch_mnist_sample
from ._mnist_usps import fetch_mnist_usps
from ._office_caltech import fetch_office_caltech
from ._parkinsons import fetch_parkinsons
from ._part_of_speech import fetch_part_of_speech
from ._rotated_digits import load_rotated_digits
from ._shifted_gaussians import make_shifted_gaussians
from ._spurious import make_spurious

__all__ = [
    "fetch_amazon_reviews",
    "fetch_amazon_text",
    "fetch_heart_disease",
    "fetch_mnist_sample",
    "fetch_mnist_usps",
    "fetch_office_caltech",
    "fetch_parkinsons",
    "fetch_part_of_speech",
    "load_rotated_digits",
    "make_colored_digits",
    "make_linear_gaussian",
    "make_shifted_gaussians",
    "make_spurious",
]
