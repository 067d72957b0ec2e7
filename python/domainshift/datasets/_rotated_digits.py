"""scikit-learn's digits, turned by a different angle in each domain."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.utils import Bunch

from domainshift._inputs.parameters import check_numbers
from domainshift._models.folds import ordered_folds

_FULL_INK = 16


def load_rotated_digits(*, angles: ArrayLike = (0, 15, 30, 45)) -> Bunch:
    """Load 1,797 handwritten digits, 8 by 8 pixels, with one domain per angle of rotation.

    The images of each digit go to the domains in turn, so none appears in two.
    Nothing is downloaded. The images are by Alpaydin and Kaynak (UCI, 1998), under CC BY 4.0.

    Parameters
    ----------
    angles : sequence of float, default=(0, 15, 30, 45)
        Anticlockwise rotations, in degrees.

    Returns
    -------
    Bunch
        ``X`` of shape (1797, 64), from 0 to 1; ``y``, the digits; ``domains``, named like
        ``"15deg"``; ``image_shape``.

    Examples
    --------
    >>> import domainshift as ds
    >>> data = ds.datasets.load_rotated_digits(angles=[0, 30])
    >>> data.X.shape, sorted(set(data.domains.tolist()))
    ((1797, 64), ['0deg', '30deg'])
    """
    degrees = check_numbers("angles", angles)
    names = [f"{angle:g}deg" for angle in degrees]
    if len(set(names)) < len(names):
        raise ValueError(f"angles must differ from each other; got {angles!r}. Drop the repeats.")
    digits = load_digits()
    max_domains = np.bincount(digits.target).min()
    if len(names) > max_domains:
        raise ValueError(
            f"angles must have at most {max_domains} values, so that each domain has every digit; "
            f"got {len(names)}."
        )

    codes = ordered_folds(digits.target, len(names))
    shares = [np.flatnonzero(codes == code) for code in range(len(names))]
    images = [
        ndimage.rotate(
            digits.images[rows], angle, axes=(1, 2), reshape=False, order=1, mode="grid-constant"
        )
        for rows, angle in zip(shares, degrees, strict=True)
    ]
    return Bunch(
        X=np.clip(np.concatenate(images).reshape(digits.data.shape) / _FULL_INK, 0, 1),
        y=digits.target[np.concatenate(shares)],
        domains=np.repeat(names, [len(rows) for rows in shares]),
        image_shape=(8, 8),
    )
