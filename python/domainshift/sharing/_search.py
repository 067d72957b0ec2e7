"""A search over a grid of settings that walks along one axis at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from domainshift._compute.progress import progress
from domainshift._inputs.parameters import check_numbers, is_option
from domainshift._inputs.types import Array

Setting = dict[str, float]

_LEAST_GAIN = 0.05
_MOST_SWEEPS = 3


class Axis(NamedTuple):
    """The values of one setting. `default` is a position, or None for values that a user gave."""

    values: Sequence[float]
    default: int | None = None

    @property
    def is_automatic(self) -> bool:
        return self.default is not None


def half_decades(lowest: int, highest: int) -> Axis:
    """Factors from 10 ** lowest to 10 ** highest, with 1 as the default."""
    return Axis((10 ** (np.arange(2 * lowest, 2 * highest + 1) / 2)).tolist(), -2 * lowest)


def read_axis(name: str, value: object, automatic: Axis, **limits: Any) -> Axis:
    """The values of an argument that is "auto", a number or several numbers."""
    if is_option(value, "auto"):
        return automatic
    if isinstance(value, str):
        raise ValueError(f'{name} must be "auto", a number or a list of numbers; got {value!r}.')
    return Axis(np.unique(check_numbers(name, value, **limits)).tolist())


def in_units(point: Setting, axes: dict[str, Axis], **units: float) -> Setting:
    """Return those named values that the point has. Automatic ones are multiples of their unit."""
    names = [name for name in units if name in point]
    return {name: point[name] * (units[name] if axes[name].is_automatic else 1) for name in names}


def count_settings(axes: dict[str, Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes.values())


def search(
    axes: dict[str, Axis],
    resolve: Callable[[Setting], Setting],
    loss: Callable[[Setting], float],
    search_penalty: float = 1.0,
) -> tuple[Setting, dict[str, Array]]:
    """Return the best setting found, and a table of those tried.

    `resolve` turns one value from each axis into a setting, and `loss` gives its held-out negative
    log-likelihood. Each step away from a default has to lower that by `search_penalty`. With a
    handful of labels few steps can, so the defaults stand; with many, the penalty hardly matters.
    """
    grid = list(axes.values())
    best = tuple(len(a.values) // 2 if a.default is None else a.default for a in grid)
    losses: dict[tuple[int, ...], float] = {}

    def setting(point: tuple[int, ...]) -> Setting:
        return resolve({name: axes[name].values[i] for name, i in zip(axes, point, strict=True)})

    def loss_at(point: tuple[int, ...]) -> float:
        if point not in losses:
            losses[point] = loss(setting(point))
        return losses[point]

    def cost(point: tuple[int, ...]) -> float:
        steps = (
            abs(i - a.default) for a, i in zip(grid, point, strict=True) if a.default is not None
        )
        return loss_at(point) + search_penalty * sum(steps)

    def walk(origin: tuple[int, ...], along: int) -> None:
        axis, here = grid[along], loss_at(origin)
        for stretch in (range(origin[along] + 1, len(axis.values)), range(origin[along])[::-1]):
            last = here
            for position in stretch:
                value = loss_at((*origin[:along], position, *origin[along + 1 :]))
                if axis.is_automatic and value > last - _LEAST_GAIN:
                    break
                last = value

    if count_settings(axes) > 1:
        for along in progress(list(range(len(grid))) * _MOST_SWEEPS, "Choosing penalties"):
            walk(best, along)
            best = min(losses, key=cost)
    tried = [setting(point) for point in losses]
    table = {name: np.array([row[name] for row in tried]) for name in setting(best)}
    return setting(best), {**table, "loss": np.array(list(losses.values()))}
