"""Digits whose colour gives away the label in the sources and misleads in the target."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch, check_array

from domainshift._inputs.parameters import check_number, check_numbers, check_seed
from domainshift._inputs.types import Seed
from domainshift.datasets._domain_names import sources_then_target


def make_colored_digits(
    images: ArrayLike,
    digits: ArrayLike,
    *,
    label_noise: float = 0.25,
    source_color_flips: ArrayLike = (0.1, 0.2),
    target_color_flip: float = 0.9,
    random_state: Seed = None,
) -> Bunch:
    """Colour grey digits as in the Colored MNIST task of Arjovsky et al. (2019).

    The label is 1 for a digit below 5, and is then flipped at random. The colour is that label,
    flipped at a rate that depends on the domain. The image goes into that one of two channels.
    Images are shared evenly and at random between the domains, and each is used once.

    Parameters
    ----------
    images : array-like of shape (n_images, n_pixels) or (n_images, height, width)
        Grey images with 0 as the background. Their values are not rescaled.
    digits : array-like of shape (n_images,)
        The digit in each image, 0 to 9.
    label_noise : float, default=0.25
        Probability of flipping the label.
    source_color_flips : sequence of float, default=(0.1, 0.2)
        For each source, the probability that the colour differs from the label.
    target_color_flip : float, default=0.9
        The same for the target.
    random_state : int, Generator or RandomState, optional
        Give one for repeatable data.

    Returns
    -------
    Bunch
        ``X`` of shape (n_images, 2 * n_pixels), channel 0 and then channel 1; ``y``, 0 or 1;
        ``domains``, source1, source2, ... and target; and each row's ``colors`` and ``digits``.

    References
    ----------
    Arjovsky, Bottou, Gulrajani and Lopez-Paz (2019). Invariant risk minimization. arXiv:1907.02893.

    Examples
    --------
    >>> import domainshift as ds
    >>> digits = ds.datasets.load_rotated_digits(angles=[0])
    >>> data = ds.datasets.make_colored_digits(digits.X, digits.y, random_state=0)
    >>> data.X.shape, sorted(set(data.domains.tolist()))
    ((1797, 128), ['source1', 'source2', 'target'])
    """
    check_number("label_noise", label_noise, at_least=0, at_most=1)
    check_number("target_color_flip", target_color_flip, at_least=0, at_most=1)
    flips = np.append(
        check_numbers("source_color_flips", source_color_flips, at_least=0, at_most=1),
        target_color_flip,
    )
    pixels = _as_pixel_rows(images, n_domains=len(flips))
    n_images = len(pixels)
    digits = _as_digits(digits, n_images)
    rng = check_seed(random_state)

    order = rng.permutation(n_images)
    domain = np.arange(n_images) * len(flips) // n_images
    y = ((digits[order] < 5) ^ (rng.random(n_images) < label_noise)).astype(np.int64)
    colors = y ^ (rng.random(n_images) < flips[domain])
    channels = np.zeros((n_images, 2, pixels.shape[1]), dtype=pixels.dtype)
    channels[np.arange(n_images), colors] = pixels[order]
    return Bunch(
        X=channels.reshape(n_images, -1),
        y=y,
        domains=sources_then_target(len(flips) - 1)[domain],
        colors=colors,
        digits=digits[order],
    )


def _as_pixel_rows(images: ArrayLike, *, n_domains: int) -> NDArray[np.floating[Any]]:
    expected = "images must be finite numbers of shape (n, pixels) or (n, height, width)"
    try:
        pixels = check_array(images, dtype=[np.float64, np.float32], allow_nd=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from error
    if pixels.ndim > 3 or pixels.size == 0:
        raise ValueError(f"{expected}; got shape {pixels.shape}.")
    if len(pixels) < n_domains:
        raise ValueError(
            f"images must have a row for each of {n_domains} domains; got {len(pixels)}."
        )
    return pixels.reshape(len(pixels), -1)


def _as_digits(digits: ArrayLike, n_images: int) -> NDArray[np.int64]:
    values = np.asarray(digits)
    if values.shape != (n_images,):
        raise ValueError(
            f"digits must have shape ({n_images},), one per image; got {values.shape}."
        )
    strays = [value for value in values.tolist() if value not in range(10)]
    if strays:
        raise ValueError(f"digits must be whole numbers from 0 to 9; got {strays[0]!r}.")
    return values.astype(np.int64)
