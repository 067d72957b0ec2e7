"""The origin and scale of each column, as an autoencoder's first layer sees it."""

from typing import NamedTuple

import numpy as np

from domainshift._features.column_units import choose_scales, scale_columns
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Matrix
from domainshift.primitives.moments import group_means


class InputUnits(NamedTuple):
    centres: Floats
    scales: Floats | None

    def apply(self, X: Matrix) -> Matrix:
        if self.centres.any():
            X = X.copy()
            if isinstance(X, np.ndarray):
                X -= self.centres
            else:
                X.data -= self.centres[X.indices]
        return scale_columns(X, self.scales)

    def for_raw_rows(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """The layer that gives on the user's rows what this one gives after `apply`."""
        if self.scales is not None:
            weights = (weights * self.scales[:, None]).astype(weights.dtype)
        return weights, (bias - np.einsum("i,ij->j", self.centres, weights)).astype(bias.dtype)


def choose_input_units(X: Matrix, rescale: bool | str, loss: str) -> InputUnits:
    scales, centres = choose_scales(X, rescale), np.zeros(X.shape[1])
    if not rescale or (scales is None and loss == "cross_entropy"):
        return InputUnits(centres, None)
    lowest, highest = (to_dense(end).ravel() for end in (X.min(axis=0), X.max(axis=0)))
    if loss == "cross_entropy":  # which needs values in [0, 1]
        return InputUnits(centres, 1 / np.where(highest > 0, highest, 1))
    # Noise sets values to zero. For a column such as a year, that would dwarf all of its spread.
    never_zero = np.asarray((X != 0).sum(axis=0)).ravel() == X.shape[0]
    # Clipped, so that a constant column becomes exactly zero.
    return InputUnits(never_zero * np.clip(group_means(X)[0], lowest, highest), scales)
