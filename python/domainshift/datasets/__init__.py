"""Data with a known shift: built in (``load_``), downloaded (``fetch_``) or generated (``make_``).

Every function returns a :class:`~sklearn.utils.Bunch` with ``X``, ``y`` and ``domains``.
"""

from domainshift.datasets._amazon_reviews import fetch_amazon_reviews
from domainshift.datasets._amazon_text import fetch_amazon_text
from domainshift.datasets._colored_digits import make_colored_digits
from domainshift.datasets._heart_disease import fetch_heart_disease
from domainshift.datasets._linear_gaussian import make_linear_gaussian
from domainshift.datasets._mnist_sample import fetch_mnist_sample
from domainshift.datasets._mnist_usps import fetch_mnist_usps
from domainshift.datasets._office_caltech import fetch_office_caltech
from domainshift.datasets._parkinsons import fetch_parkinsons
from domainshift.datasets._part_of_speech import fetch_part_of_speech
from domainshift.datasets._rotated_digits import load_rotated_digits
from domainshift.datasets._shifted_gaussians import make_shifted_gaussians
from domainshift.datasets._spurious import make_spurious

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
