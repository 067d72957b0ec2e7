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
from domainshift._models.subsamples import evenly
from domainshift.alignment._mean_matching import Features, MeanMatching, gaps_to_target
from domainshift.primitives.moments import group_means


class JDA(MeanMatching):
    """Components in which the domains agree, overall and in each class (Long et al. 2013).

    It starts as `TCA`. Then, in turn, a classifier labels the projected target rows, and the
    components are found again with the gaps between each class's means added to the penalty.
    `y` is missing where a row has no label, and labels that target rows have are kept.

    Parameters
    ----------
    n_components : int, default=None
        The most components; by default 30. Directions without variance are dropped.
    kernel : {"rbf", "laplacian", "linear", "polynomial", "cosine"} or None, default="rbf"
        The kernel, with scikit-learn's formula. None projects the features themselves.
    gamma : float or "median", default="median"
        The kernel's scale. `"median"` is 1 / the median non-zero distance among at most 1,000
        rows in `fit`: squared for `rbf`, L1 for `laplacian`. For `polynomial` it is 1 / n_features.
    degree : int, default=3
        The power in the polynomial kernel, `(gamma x.y + coef0) ** degree`.
    coef0 : float, default=1.0
        The constant in the polynomial kernel.
    mu : float or "auto", default="auto"
        The penalty on the coefficients. A small one closes the gap between the domains' means, and
        a huge one ignores it. `"auto"` is 3% of the total variance of the rows' kernel values.
    whiten : bool, default=False
        Give each component variance 1, as the paper's constraint does. Otherwise the leading ones
        are the larger, as in PCA, and the variances average 1, counting dropped ones as 0.
    rescale : "auto" or bool, default="auto"
        Whether to put the columns on one scale first. `"auto"` does so if their units plainly
        differ, unless `gamma` or `mu` is given.
    n_landmarks : int, array of rows, "auto" or None, default="auto"
        The rows that span the directions. None uses all, which is exact. `"auto"` is exact up to
        2,500 rows and takes 2,000 landmarks above.
    classifier : classifier, default=None
        Labels the target rows; by default, by the nearest labelled row. It is fitted on at most
        10,000 rows, spread over the classes in proportion.
    max_iter : int, default=10
        The most rounds of labelling. They stop sooner if the labels stay the same.
    target_domain : str or int, default="target"
        The name of the target among `domains`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    pseudo_labels_ : ndarray of shape (n_target_samples,)
        The class of each target row in the last round.
    n_iter_ : int
        The number of rounds that ran.
    eigenvalues_ : ndarray of shape (n_components,)
        The ratio of variance to penalty in each component, descending.
    mu_ : float
        The penalty that was used.
    scales_ : ndarray of shape (n_features,) or None
        The columns' factors, if they were rescaled.
    gamma_ : float or None
        The kernel's scale, as fixed at `fit`.
    kernel_ : tuple or None
        The kernel's name and parameters.
    support_ : matrix of shape (n_support, n_features) or None
        The training rows or landmarks. A row's features are its kernel values against these, or
        its own values if this is None.
    feature_mean_ : ndarray of shape (n_support,) or (n_features,)
        The mean of those features on the training rows.
    coef_ : ndarray of shape (n_support, n_components) or (n_features, n_components)
        The output is `(features - feature_mean_) @ coef_`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] M. Long, J. Wang, G. Ding, J. Sun and P. S. Yu. "Transfer Feature Learning with Joint
       Distribution Adaptation." ICCV, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> import domainshift as ds
    >>> data = ds.datasets.make_shifted_gaussians(100, n_sources=1, random_state=0)
    >>> is_target = data.domains == "target"
    >>> y = np.where(is_target, np.nan, data.y)
    >>> jda = ds.JDA(n_components=5).fit(data.X, y, domains=data.domains)
    >>> jda.transform(data.X).shape
    (200, 5)
    >>> print((jda.pseudo_labels_ == data.y[is_target]).mean().round(1))
    0.8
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
        training, to_label = _spread_rows(X, classes.codes), (codes == target) & ~classes.labelled
        self.classes_, known = classes.names, classes.names[classes.codes[training]]
        labels, shape = classes.codes.copy(), (len(names), len(classes.names) + 1)

        features = self._choose_features(X)
        covariance, means = features.summarise(codes, len(names))
        overall = gaps_to_target(means, target)
        self._solve(covariance, overall, n_rows)
        for done in progress(range(n_rounds), "JDA"):
            self.n_iter_, before = done + 1, labels.copy()
            classifier.fit(features.apply(self._project, training), known)
            class_means, counts = self._relabel(
                features, classifier, to_label, labels, codes, shape
            )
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
        to_label: Mask,
        labels: Integers,
        domains: Integers,
        shape: tuple[int, int],
    ) -> tuple[Floats, Integers]:
        """Predict the rows `to_label` into `labels`; return each cell's mean and count."""
        n_cells = shape[0] * shape[1]
        sums, counts = np.zeros((n_cells, features.width)), np.zeros(n_cells, np.int64)
        for rows, block in features.blocks():
            if to_label[rows].any():
                projected = self._project(block)[to_label[rows]]
                labels[rows][to_label[rows]] = self.classes_.searchsorted(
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
    spread = evenly(len(order), max(EXACT_ROWS - len(firsts), 0))
    return order[np.union1d(firsts, spread)]
