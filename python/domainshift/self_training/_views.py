"""The features that self-training works on, with each domain centred by itself."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from domainshift._compute.algebra import multiply, rescale
from domainshift._compute.kernels import Kernel
from domainshift._compute.memory import require_memory
from domainshift._features.landmarks import feature_blocks
from domainshift._features.row_groups import N_OFFERED, group_averages
from domainshift._inputs.matrices import to_dense
from domainshift._inputs.types import Floats, Integers, Matrix
from domainshift._models.subsamples import evenly
from domainshift.primitives.moments import group_means, means_and_variances
from domainshift.self_training._centred import (
    TINY,
    Centred,
    inverse_root,
    principal_axes,
    unit_rows,
)
from domainshift.self_training._sample import Sample
from domainshift.self_training._target_mix import mix_from_markers, mix_from_means
from domainshift.self_training._units import Units

N_COMPONENTS, N_LANDMARKS = 128, 500
# With this many rows, a domain's own mean (or variance) gets half of the weight.
_ROWS_FOR_A_MEAN, _ROWS_FOR_A_VARIANCE = 20, 100
_SOFTENING_COLUMNS = 10


class Views(NamedTuple):
    """All columns; their principal components; RBF components; and rows to take distances on."""

    wide: Centred
    linear: Floats
    kernel: Floats
    metric: Centred

    def take(self, rows: Integers | slice) -> "Views":
        return Views(
            self.wide.take(rows), self.linear[rows], self.kernel[rows], self.metric.take(rows)
        )


class WideMap(NamedTuple):
    """The map to the `wide` and `metric` views. Centres and scales have a row for each domain."""

    units: Units
    sparse: bool
    centres: Floats
    scales: Floats
    floor: float
    wide_centres: Floats

    def __call__(self, X: Matrix, domains: Integers) -> tuple[Centred, Centred]:
        base = self.units.apply(sp.csr_array(X) if self.sparse else to_dense(X))
        wide, metric = _normalise(self.units, base, domains, self.centres, self.scales, self.floor)
        return wide.minus(self.wide_centres, domains), metric


class ViewMap(NamedTuple):
    """The map from rows to all `Views`."""

    wide_map: WideMap
    axes: Floats
    landmarks: Centred
    gamma: float
    nystroem: Floats
    kernel_centres: Floats

    def __call__(self, X: Matrix, domains: Integers) -> Views:
        wide, metric = self.wide_map(X.astype(self.landmarks.base.dtype, copy=False), domains)
        kernel = _kernel_components(metric, self.landmarks, self.gamma, self.nystroem)
        return self.finish(wide, metric, kernel, domains)

    def finish(self, wide: Centred, metric: Centred, kernel: Floats, domains: Integers) -> Views:
        kernel = unit_rows(rescale(kernel, self.kernel_centres, None, domains))
        return Views(wide, wide.dot(self.axes), kernel, metric)


class WideFit(NamedTuple):
    """The map, the sample's two views, and the target's class mix, at which sources are centred."""

    wide_map: WideMap
    wide: Centred
    metric: Centred
    mix: Floats


def fit_wide_view(sample: Sample, units: Units, n_components: int, mix: Floats | None) -> WideFit:
    base = units.apply(sample.X)
    if mix is None:
        pooled = Centred.of(base, group_means(base))
        mix = mix_from_means(pooled.dot(principal_axes(pooled, n_components)), sample)
        if units.rooted and sample.n_classes == 2 and base.min() >= 0:
            mix = mix_from_markers(base, sample, mix)

    centres = _centres(Centred.plain(base), sample, mix)
    scales, floor = _scales(base, sample, units.rooted, mix)
    wide, metric = _normalise(units, base, sample.domains, centres, scales, floor)
    wide_centres = _centres(wide, sample, mix)
    wide_map = WideMap(units, sp.issparse(base), centres, scales, floor, wide_centres)
    return WideFit(wide_map, wide.minus(wide_centres, sample.domains), metric, mix)


def fit_views(sample: Sample, fitted: WideFit, n_components: int) -> tuple[ViewMap, Views]:
    """Add the views that only the clusters need."""
    wide_map, wide, metric, mix = fitted
    sizes = np.array([sample.n_source, sample.n_target])
    axes = principal_axes(wide.times_rows(np.repeat(sizes**-0.5, sizes)), n_components)

    n_rows = len(sample.labels)
    seeds = metric.take(evenly(n_rows, N_LANDMARKS))
    near = seeds.nearest(min(N_OFFERED, n_rows), metric)[seeds.outermost_first()]
    landmarks = metric.averaged(group_averages(near, n_rows))
    gamma = 1 / float(metric.squares().mean() + TINY)
    gram = landmarks.by_distances(landmarks, lambda distances, _: _rbf(distances, gamma))
    nystroem = inverse_root(gram, 1e-5)[:, -n_components:]
    kernel = _kernel_components(metric, landmarks, gamma, nystroem)

    kernel_centres = _centres(Centred.plain(kernel), sample, mix)
    view_map = ViewMap(wide_map, axes, landmarks, gamma, nystroem, kernel_centres)
    return view_map, view_map.finish(wide, metric, kernel, sample.domains)


def require_room(X: Matrix, n_components: int, for_all_views: bool) -> None:
    """Room for the centred copies of the rows and the power iteration, and then for the views."""
    (n_rows, width), itemsize = X.shape, X.dtype.itemsize
    n_axes = min(n_components, width, n_rows)
    copy = X.size * itemsize
    views = itemsize * n_rows * (3 * min(n_components, N_LANDMARKS, n_rows) + n_axes)
    require_memory(
        max(4 * copy + 3 * 8 * width * n_axes, 2 * copy + for_all_views * views),
        f"Self-training on {n_rows:,} x {width:,} values",
        "Use fewer rows or features, or float32.",
    )


def _centres(rows: Centred, sample: Sample, mix: Floats) -> Floats:
    """Where each domain's mean would be if it had the target's class mix."""
    class_means = rows.means(sample.cells, sample.n_classes + 1)[:-1]
    counts = np.zeros((sample.n_domains, sample.n_classes))
    np.add.at(counts, (sample.domains[sample.source], sample.y), 1)
    counts[sample.target_code] += sample.n_target * mix
    sizes = counts.sum(axis=1, keepdims=True)
    excess = sizes * rows.means(sample.domains, sample.n_domains) - counts @ class_means
    return mix @ class_means + excess / (sizes + _ROWS_FOR_A_MEAN)


def _scales(base: Matrix, sample: Sample, rooted: bool, mix: Floats) -> tuple[Floats, float]:
    """Each domain's column scales, and the floor under the squared lengths of centred rows."""
    source = base[sample.source]
    [mean], [pooled] = means_and_variances(source)
    sizes = np.bincount(sample.domains, minlength=sample.n_domains)[:, None]
    own = means_and_variances(base, sample.domains, sample.n_domains)[1]
    variances = pooled + (own - pooled) * sizes / (sizes + _ROWS_FOR_A_VARIANCE)
    if rooted:  # columns with a common unit keep it in every domain
        variances[:] = (pooled + variances[sample.target_code]) / 2
    variances += (0.5 if rooted else 0.1) * variances.mean(axis=1, keepdims=True) + TINY
    scales = variances**-0.5

    # With few columns a row's length matters, so it is normalised less.
    spread = pooled + (mean - mix @ group_means(source, sample.y, sample.n_classes)) ** 2
    if not rooted:
        spread = (spread / variances).mean(axis=1)[sample.domains[sample.source]]
    return scales, _SOFTENING_COLUMNS * float(spread.mean())


def _normalise(
    units: Units, base: Matrix, domains: Integers, centres: Floats, scales: Floats, floor: float
) -> tuple[Centred, Centred]:
    """The `wide` rows, before their last centring, and the `metric` rows."""
    if units.rooted:
        metric = Centred.of(base, centres, None, domains).unit(floor)
        return Centred.scaled(base, scales[0]).unit(), metric
    rows = Centred.of(base, centres, scales, domains).unit(floor)
    return rows, rows


def _rbf(distances: Floats, gamma: float) -> Floats:
    return Kernel("rbf", gamma).from_distances(np.maximum(distances, 0, out=distances), distances)


def _kernel_components(rows: Centred, landmarks: Centred, gamma: float, nystroem: Floats) -> Floats:
    return rows.by_distances(
        landmarks, lambda distances, _: multiply(_rbf(distances, gamma), nystroem)
    )


def prediction_blocks(rows: Integers, width: int) -> list[Integers]:
    """Row numbers in batches whose views take a bounded amount of memory."""
    return [rows[block] for block in feature_blocks(len(rows), 4 * max(width, N_LANDMARKS))]
