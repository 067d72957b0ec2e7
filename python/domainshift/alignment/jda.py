"""Joint distribution adaptation."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from domainshift._compute.kernels import nearest_rows
from domainshift._compute.progress import progress
from domainshift._compute.sampling import row_keys
from domainshift._features.landmarks import EXACT_ROWS
from domainshift._inputs.domains import check_domains, find_target
from domainshift._inputs.labels import UNLABELLED, check_classes
from domainshift._inputs.parameters import check_classifier, check_count
from domainshift._inputs.slips import refuse_foreign_target_labels
from domainshift._inputs.types import Array, Column, Data, Floats, Integers, Mask, Matrix, Name
from domainshift.alignment._mean_matching import Features, MeanMatching, gaps_to_target
from domainshift.primitives.moments import group_means


class JDA(MeanMatching):
    """Components in which the domains agree, overall and in each class (Long et al. 2013).

    It starts as `TCA`. Then, in turn, a classifier labels the projected target rows, and the
    components are found again with the gaps between each class's means added to the penalty.
    `y` is missing where a row has no label, and labels that target rows have are kept.

    Parameters
    ----------
    n_components : int, optional
        The most components; by default 30. Directions without variance are dropped.
    kernel, gamma, degree, coef0
        As in `gram`. `kernel=None` projects the features themselves.
    mu, whiten, rescale, n_landmarks
        As in `TCA`, but `mu="auto"` is 3% of the total variance.
    classifier : classifier, optional
        Labels the target rows; by default, by the nearest labelled row. It is fitted on at most
        10,000 rows, spread over the classes in proportion.
    max_iter : int
        The most rounds of labelling. They stop sooner if the labels stay the same.
    target_domain : str or int
        The name of the target among `domains`.

    Attributes
    ----------
    classes_ : ndarray
    pseudo_labels_ : ndarray
        The class of each target row in the last round.
    n_iter_ : int
    eigenvalues_ : ndarray of shape (n_components,)
        Descending.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled.
    gamma_, mu_ : float
    """

    _auto_mu = 0.03

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | None = "rbf",
        gamma: float | str = "median",
        degree: int = 3,
        coef0: float = 1.0,
        mu: float | str = "auto",
        whiten: bool = False,
        rescale: bool | str = "auto",
        n_landmarks: Data = "auto",
        classifier: Any = None,
        max_iter: int = 10,
        target_domain: Name = "target",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.mu = mu
        self.whiten = whiten
        self.rescale = rescale
        self.n_landmarks = n_landmarks
        self.classifier = classifier
        self.max_iter = max_iter
        self.target_domain = target_domain

    def _fit(self, X: Matrix, y: Column, domains: Column) -> Features:
        n_rounds, classifier = check_count("max_iter", self.max_iter), self._check_classifier()
        n_rows = X.shape[0]
        classes, (names, codes) = check_classes(y, n_rows), check_domains(domains, n_rows)
        target = find_target(names, self.target_domain)
        refuse_foreign_target_labels(*classes, codes == target)
        teachers, pupils = _spread_rows(X, classes.codes), (codes == target) & ~classes.labelled
        self.classes_, known = classes.names, classes.names[classes.codes[teachers]]
        labels, shape = classes.codes.copy(), (len(names), len(classes.names) + 1)

        features = self._choose_features(X)
        covariance, means = features.summarise(codes, len(names))
        overall = gaps_to_target(means, target)
        self._solve(covariance, overall, n_rows)
        for done in progress(range(n_rounds), "JDA"):
            self.n_iter_, before = done + 1, labels.copy()
            classifier.fit(features.apply(self._project, teachers), known)
            class_means, counts = self._relabel(features, classifier, pupils, labels, codes, shape)
            if done and np.array_equal(labels, before):
                break
            gaps = np.vstack([overall, _class_gaps(class_means, counts, target)])
            self._solve(covariance, gaps, n_rows)
        self.pseudo_labels_ = classes.names[labels[codes == target]]
        return features

    def _check_classifier(self) -> Any:
        if self.classifier is None:
            return _NearestRow()
        return clone(check_classifier("classifier", self.classifier))

    def _relabel(
        self,
        features: Features,
        classifier: Any,
        pupils: Mask,
        labels: Integers,
        domains: Integers,
        shape: tuple[int, int],
    ) -> tuple[Floats, Integers]:
        """Overwrite the pupils' labels, and return the means and counts by domain and class."""
        n_cells = shape[0] * shape[1]
        sums, counts = np.zeros((n_cells, features.width)), np.zeros(n_cells, np.int64)
        for rows, block in features.blocks():
            if pupils[rows].any():
                projected = self._project(block)[pupils[rows]]
                labels[rows][pupils[rows]] = self.classes_.searchsorted(
                    classifier.predict(projected)
                )
            cells = domains[rows] * shape[1] + labels[rows] % shape[1]
            found = np.bincount(cells, minlength=n_cells)
            sums += group_means(block, cells, n_cells) * found[:, None]
            counts += found
        means = (sums / np.maximum(counts, 1)[:, None]).reshape(*shape, -1)
        # The last cell of a domain holds its rows without a label.
        return means[:, :-1], counts.reshape(shape)[:, :-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _NearestRow:
    """The default classifier. scikit-learn's would start threads that compete with the kernels'."""

    def fit(self, X: Floats, y: Array) -> None:
        self._X, self._y = X, y

    def predict(self, X: Floats) -> Array:
        return self._y[nearest_rows(X, self._X, 1)[:, 0]]


def _class_gaps(means: Floats, counts: Integers, target: int) -> Floats:
    """The gaps to the target in each class, averaged over the sources that have the class."""
    gaps = [means[0, :0]]
    for label in np.flatnonzero(counts[target]):
        present = counts[:, label] > 0
        if present.sum() > 1:
            gaps.append(gaps_to_target(means[present, label], int(present[:target].sum())))
    return np.vstack(gaps)


def _spread_rows(X: Matrix, labels: Integers) -> Integers:
    """Labelled rows of every class, in an order set by their values; all, if there are few."""
    order = np.lexsort((row_keys(X), labels))
    order = order[labels[order] != UNLABELLED]
    if len(order) <= EXACT_ROWS:
        return order
    firsts = np.unique(labels[order], return_index=True)[1]
    spread = np.linspace(0, len(order) - 1, max(EXACT_ROWS - len(firsts), 0), dtype=np.int64)
    return order[np.union1d(firsts, spread)]
