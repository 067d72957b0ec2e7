"""Bringing two samples of a column to one precision, since storage and rounding are not drift."""

import numpy as np

from domainshift._inputs.types import Floats, Mask

# Bits of float64 that survive a few steps of arithmetic, and those of float32.
_RELIABLE_BITS, _SINGLE_BITS = 44, 24
_MOST_DECIMALS = 6
# A rounding is harmless if the column's spread is this many of its steps.
_STEPS_IN_SPREAD = 50


def to_common_precision(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Round both samples as the coarser one is rounded. NaN and infinity stay as they are."""
    stored_bits = min(np.finfo(part.dtype).nmant + 1 for part in (first, second))
    parts: list[Floats] = [part.astype(np.float64) for part in (first, second)]
    finite = [part[np.isfinite(part)] for part in parts]
    if not all(map(len, finite)):
        return parts[0], parts[1]
    are_whole = [np.array_equal(part, np.rint(part)) for part in finite]
    size = max(np.abs(part).max() for part in finite)
    if all(are_whole) and (size <= 2**stored_bits or stored_bits > _RELIABLE_BITS):
        return parts[0], parts[1]
    # A float32 copy may have been widened again, so its type alone does not show it.
    spread = max(float(part.max() / 2 - part.min() / 2) for part in finite)
    is_fine = not 2.0**-_RELIABLE_BITS < spread / size < _STEPS_IN_SPREAD**2 * 2.0**-_SINGLE_BITS
    bits = min(stored_bits, _SINGLE_BITS if is_fine else _RELIABLE_BITS)
    for part in parts:
        part[np.abs(part) < min(size, 1) * 2.0**-_RELIABLE_BITS] = 0
    if not any(are_whole) and (decimals := _common_decimals(finite, bits)) is not None:
        with np.errstate(over="ignore"):
            parts = [_to_bits(part, bits).round(decimals) for part in parts]
    return _to_bits(parts[0], bits), _to_bits(parts[1], bits)


def _to_bits(values: Floats, bits: int) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits)


def _common_decimals(parts: list[Floats], bits: int) -> int | None:
    """The decimals that one sample was written with, if that is fine beside its spread."""
    # A few values rule out most numbers of decimals, without a pass over all.
    factors = 10.0 ** np.arange(1, _MOST_DECIMALS + 1)
    may_have = [_are_round(part[:8, None], factors, bits).all(axis=0) for part in parts]
    for position, side in np.argwhere(np.transpose(may_have)).tolist():
        if _are_round(parts[side], factors[position], bits).all():
            low, high = np.quantile(np.unique(parts[side]), [0.1, 0.9])
            return position + 1 if (high - low) * factors[position] >= _STEPS_IN_SPREAD else None
    return None


def _are_round(values: Floats, factors: Floats, bits: int) -> Mask:
    with np.errstate(over="ignore"):
        gaps = np.abs(values - np.rint(values * factors) / factors)
    return gaps <= np.abs(values) * 2.0 ** (1 - bits)
