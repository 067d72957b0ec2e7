"""ComBat: removing each site's shift and scale, and keeping the effects of covariates."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from domainshift._compute.block_parts import block_name
from domainshift._compute.blocks import is_long, reduce_blocks
from domainshift._inputs.containers import is_dask
from domainshift._inputs.domains import (
    MissingDomainError,
    check_beside_rows,
    check_domains,
    check_fitted_domains,
    check_new_domain,
    check_one_name,
)
from domainshift._inputs.frames import column_names, require_same_order
from domainshift._inputs.identifiers import holds_codes
from domainshift._inputs.matrices import match_fitted_columns, record_columns, require_fitted_width
from domainshift._inputs.names import listing, name_array
from domainshift._inputs.parameters import check_flag, check_number
from domainshift._inputs.rows import as_rows, count_rows
from domainshift._inputs.types import Column, Data, Floats, Name
from domainshift._streaming import check_moments, lazy_on_dask
from domainshift.alignment import _covbat
from domainshift.alignment._covariates import Covariates, find_covariates, take_or_zeros
from domainshift.alignment._site_effects import (
    SharedModel,
    SiteEffects,
    estimate_effects,
    find_residuals,
    fit_coefficients,
    pool_sites,
    remove_effects,
)
from domainshift.alignment._site_sums import SiteSums, measure_sums, merge_sums, refuse_gaps
from domainshift.alignment._tables import as_table
from domainshift.base import DomainTransformer, serial_fit
from domainshift.primitives.moments import Moments

_ESTIMATES = "terms_ coef_ intercept_ scale_ harmonised_ gamma_ delta_ components_"


class ComBat(OneToOneFeatureMixin, DomainTransformer):
    """Remove each site's shift and scale from every feature, and keep the effects of covariates.

    Each feature is modelled as `intercept + covariates @ coef + scale * (gamma + delta * noise)`,
    with a `gamma` and a `delta` for each site, which empirical Bayes shrinks towards those of the
    site's other features [1]_. Missing values stay missing, and the output is dense.

    Labels play no part. Do not keep the outcome that you will predict: that writes it into the
    features. Differences between sites that no kept covariate explains are removed, also if they
    are real, such as those from another mix of classes.

    Parameters
    ----------
    keep : column or list of columns, default=None
        The covariates, by name or position in `X`. They pass through in place, and may not be
        missing. Numbers have a linear effect, and text and categorical columns one a category.
    reference : str or int, default=None
        A site whose rows stay as they are, and onto which the others are moved. By default all
        are moved to their pooled mean and variance.
    categorical : column or list of columns, default=None
        Kept columns whose numbers stand for categories. They need not be in `keep` as well.
    smooth : column, list of columns or dict, default=None
        Kept columns whose effect is a natural cubic spline [2]_, which is straight beyond its outer
        knots. A dict gives each column's knots. They need not be in `keep` as well.
    n_knots : int, default=5
        The number of knots where none are given, at even quantiles from 5% to 95%.
    mean_only : bool, default=False
        Remove the shifts and leave the scales. As in sva and neuroCombat, shrinkage then counts a
        site as one row, so part of its shift stays unless `shrink` is False.
    shrink : bool, default=True
        Use empirical Bayes. Otherwise each feature is harmonised by itself.
    covariance : float, default=None
        Also harmonise the covariance, as CovBat does [3]_, along the principal directions that
        hold this share of the variance; the paper takes 0.95. No value may be missing then.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The sorted names of the sites.
    counts_ : ndarray of shape (n_domains,)
        The number of rows of each.
    terms_ : list of str
        The terms of the covariates: "age" for a number, "sex=M" for a category against the first,
        and "age at 30" for a spline's value at a knot against that at the first.
    knots_ : dict
        The knots of each smooth column.
    coef_ : ndarray of shape (n_terms, n_features)
        The effect of each term on each feature.
    intercept_ : ndarray of shape (n_features,)
        The harmonised mean where all terms are 0.
    scale_ : ndarray of shape (n_features,)
        The harmonised standard deviation about the covariates' effects, or 0 if not `harmonised_`.
    harmonised_ : ndarray of shape (n_features,)
        False for the columns that pass through: covariates, identifiers named like "scan_id" or
        "subject", features with no variance left within the sites (or the reference), and those
        whose gaps tie a covariate to the sites.
    gamma_ : ndarray of shape (n_domains, n_features)
        Each site's shift, in units of `scale_`.
    delta_ : ndarray of shape (n_domains, n_features)
        Each site's standard deviation, in units of `scale_`.
    components_ : ndarray of shape (n_components, n_features)
        The principal directions of the standardised residuals, only if `covariance` is set.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, only if `X` was a frame whose column names are all text.

    References
    ----------
    .. [1] W. E. Johnson, C. Li and A. Rabinovic. "Adjusting batch effects in microarray expression
       data using empirical Bayes methods." Biostatistics, 2007.
    .. [2] R. Pomponio et al. "Harmonization of large MRI datasets for the analysis of brain imaging
       patterns throughout the lifespan." NeuroImage, 2020.
    .. [3] A. A. Chen et al. "Mitigating site effects in covariance for machine learning in
       neuroimaging data." Human Brain Mapping, 2022.

    Examples
    --------
    The patients of site b are older, and its scanner reads 10 higher.

    >>> import pandas as pd
    >>> import domainshift as ds
    >>> X = pd.DataFrame({"age": [20, 30, 40, 40, 50, 60], "volume": [81, 68, 61, 71, 58, 51]})
    >>> combat = ds.ComBat(keep="age", reference="a", mean_only=True)
    >>> combat.fit_transform(X, domains=list("aaabbb"))[:, 1].round()
    array([81., 68., 61., 61., 48., 41.])
    >>> new = pd.DataFrame({"age": [20, 30, 40], "volume": [181, 168, 161]})
    >>> combat.add_domain(new, "c").transform(new, domains="c")[:, 1].round()
    array([81., 68., 61.])
    """

    takes_unlabelled_rows = True
    coef_: Floats
    # The private state is plain containers, since a pickle may name no private class.
    _covariates: dict[str, Any]
    _sums: dict[str, Any]
    _covariance_step: dict[str, Floats] | None
    _score_effects: tuple[Floats, ...]
    # Why the batches so far allow no estimates.
    _obstacle: str | None

    def __init__(
        self,
        keep: Any = None,
        *,
        reference: Name | None = None,
        categorical: Any = None,
        smooth: Any = None,
        n_knots: int = 5,
        mean_only: bool = False,
        shrink: bool = True,
        covariance: float | None = None,
    ) -> None:
        self.keep = keep
        self.reference = reference
        self.categorical = categorical
        self.smooth = smooth
        self.n_knots = n_knots
        self.mean_only = mean_only
        self.shrink = shrink
        self.covariance = covariance

    @property
    def serves_frozen_models(self) -> bool:  # type: ignore[override]
        """Whether there is a reference, whose units the output has after any fit."""
        return self.reference is not None

    @serial_fit
    def fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Estimate the effects of the covariates and of each site.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all sites, with the covariates among the columns.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The site of each row, which is required. Each needs two rows or more.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_options()
        _check_sites(X, domains)
        self._estimate(self._measure(self._start(X), domains))
        return self

    def fit_transform(  # type: ignore[override]
        self, X: Data, y: Column = None, *, domains: Column = None
    ) -> Data:
        """Fit, and harmonise the same rows.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The stacked rows of all sites, with the covariates among the columns.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The site of each row, which is required. Each needs two rows or more.

        Returns
        -------
        X_new : ndarray or frame of shape (n_samples, n_features)
            As from `transform`.
        """
        _check_sites(X, domains)
        if not is_dask(X := as_table(X)):
            domains = check_domains(domains, X.shape[0])  # once, for both passes
        return super().fit_transform(X, domains=domains)

    @serial_fit
    def partial_fit(self, X: Data, y: Column = None, *, domains: Column = None) -> Self:
        """Add a batch of rows from any sites, and estimate all effects again.

        The first batch places any knots that `smooth` does not give. While the rows so far are too
        few for `fit`, its error is raised by `transform`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_samples, n_features)
            The batch, which may be empty.
        y : None, default=None
            Ignored.
        domains : array of shape (n_samples,) or one name, default=None
            The site of each row, which is required.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_options()
        _check_sites(X, domains)
        if count_rows(as_rows(X)) == 0:
            return self
        if hasattr(self, "_sums"):
            sums = merge_sums(SiteSums(**self._sums), self._measure(self._as_fitted(X), domains))
        else:
            sums = self._measure(self._start(X), domains)
        try:
            self._estimate(sums)
        except ValueError as error:
            self._obstacle = str(error)
        return self

    @serial_fit
    def fit_moments(self, moments: Moments) -> Self:
        """Fit from `moments(X, domains=...)` alone, with covariates that have linear effects.

        Parameters
        ----------
        moments : Moments
            The moments of all sites, with the covariates among the columns. Classes are merged.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_options()
        if self.smooth is not None or self.categorical is not None:
            raise ValueError(
                "Moments hold only linear effects, so smooth and categorical must be None. Give "
                "each category a 0/1 column before taking the moments, or use partial_fit."
            )
        with_roots = self.covariance is not None
        check_moments(self, moments, "full" if with_roots or self.keep is not None else "diagonal")
        columns = list(self._find_covariates(moments.means, moments.feature_names).labels)
        self._estimate(SiteSums.of_moments(moments.by_domain(), columns, with_roots))
        return self

    @serial_fit
    def add_domain(self, X: Data, domain: Name) -> Self:
        """Learn one more site from its own rows. The results of the others do not change.

        The effects of the covariates, and the mean and scale that sites are moved to, stay as they
        are. A later `partial_fit` estimates them again, from this site too.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            Two or more rows of the new site, with their covariates.
        domain : str or int
            Its name, which must be new.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_estimated()
        name, position = check_new_domain(self, domain)
        known, covariates = SiteSums(**self._sums), Covariates(**self._covariates)
        new = self._measure(self._as_fitted(X), name)
        _refuse_lone_rows(new)
        covariates.refuse_unknown(new.terms, known.terms)
        sums = new.with_terms(covariates.without_baselines(known.terms))
        found = find_residuals(sums, self.coef_)
        effects = estimate_effects(found, self._model, None, **self._check_options())
        self.gamma_, self.delta_ = _inserted(self._effects, position, effects)
        if self._covariance_step is not None:
            left = _covbat.find_leftover(sums, found, self._model, effects)
            step = _covbat.CovarianceStep(**self._covariance_step)
            added = _covbat.estimate_score_effects(left, step, None)
            self._score_effects = _inserted(self._score_effects, position, added)
        self._store(merge_sums(known, new))
        return self

    @lazy_on_dask
    def transform(self, X: Data, *, domains: Column = None) -> Data:
        """Harmonise each row as its site, which must be known from `fit` or `add_domain`.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dask array of shape (n_samples, n_features)
            The rows, with their covariates.
        domains : array of shape (n_samples,) or one name, default=None
            The site of each row, which is required.

        Returns
        -------
        X_new : ndarray or frame of shape (n_samples, n_features)
            The harmonised rows. They are lazy if `X` is a Dask array, and a frame like `X` if a
            kept column of a frame holds text.
        """
        self._check_estimated()
        require_same_order(X=X, domains=domains)
        covariates, known = Covariates(**self._covariates), self._sums["terms"]
        table = covariates.read(self._as_fitted(X))
        codes = check_fitted_domains(self, domains, table.matrix.shape[0])
        terms, design = covariates.design(table)
        covariates.refuse_unknown(terms, known)
        design = take_or_zeros(design, 1, terms, covariates.without_baselines(known))
        out, is_extreme = remove_effects(table.matrix, codes, design, self._model, self._effects)
        if is_extreme:
            table.refuse_extreme_values()
        if self._covariance_step is not None:
            refuse_gaps(table)
            step = _covbat.CovarianceStep(**self._covariance_step)
            effects = SiteEffects(*self._score_effects)
            _covbat.harmonise_covariance(out, codes, design, self._model, step, effects)
        return table.with_values(out, list(covariates.labels))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.covariance is None
        return tags

    @property
    def _model(self) -> SharedModel:
        return SharedModel(self.coef_, self.intercept_, self.scale_)

    @property
    def _effects(self) -> SiteEffects:
        return SiteEffects(self.gamma_, self.delta_)

    def _dense_output_width(self, n_features: int) -> int:
        return n_features

    def _check_options(self) -> dict[str, bool]:
        """Check the options that do not depend on the columns, and return the two flags."""
        if self.covariance is not None:
            check_number("covariance", self.covariance, above=0, at_most=1, otherwise="None")
        return {name: check_flag(name, getattr(self, name)) for name in ("shrink", "mean_only")}

    def _check_estimated(self) -> None:
        check_is_fitted(self, "domains_")
        if self._obstacle is not None:
            raise ValueError(f"The batches so far are not enough. {self._obstacle}")

    def _start(self, X: Data) -> Data:
        """Record the columns and covariates of the first rows, and return them as a table."""
        names = None if is_dask(X := as_table(X)) else column_names(X)
        record_columns(self, X.shape[1], names)
        self._find_covariates(X, names)
        return X

    def _find_covariates(self, X: Data, names: list[Any] | None) -> Covariates:
        found = find_covariates(X, names, self.keep, self.categorical, self.smooth, self.n_knots)
        self._covariates = found._asdict()
        self.knots_ = {found.labels[column]: knots for column, knots in found.knots.items()}
        return found

    def _as_fitted(self, X: Data) -> Data:
        """Return new rows as a table with the columns of `fit`."""
        table = as_table(X if is_dask(X) else match_fitted_columns(self, X))
        require_fitted_width(self, table.shape[1])
        return table

    def _make_valid(self, row: Data) -> Floats:
        """Give `lazy_on_dask` a row whose categories are known."""
        self._check_estimated()
        valid = self._as_fitted(np.zeros(row.shape, row.dtype))
        for column, key in self._sums["terms"]:
            if column in self._covariates["categorical"]:
                valid[0, column] = key
        return valid

    def _measure(self, X: Data, domains: Column) -> SiteSums:
        covariates, with_roots = Covariates(**self._covariates), self.covariance is not None

        def measure(start: int, rows: Data, names: Column) -> SiteSums:
            table = covariates.read(rows, block_name(start))
            sites = check_domains(names, table.matrix.shape[0])
            return measure_sums(table, *covariates.design(table), sites, with_roots)

        if not is_long(X):  # so that coded domains stay coded
            return measure(0, X, domains)
        return reduce_blocks(measure, merge_sums, X, domains=domains)

    def _store(self, sums: SiteSums) -> None:
        self._sums = sums._asdict()
        self.domains_, self.counts_ = name_array(sums.sites), sums.sizes

    def _estimate(self, sums: SiteSums) -> None:
        self._store(sums)
        for attribute in _ESTIMATES.split():
            self.__dict__.pop(attribute, None)
        _refuse_lone_rows(sums)
        reference, covariates = self._find_reference(sums), Covariates(**self._covariates)
        sums = sums.with_terms(covariates.without_baselines(sums.terms))
        coef, is_feature = fit_coefficients(sums, covariates.labels)
        if hasattr(self, "feature_names_in_"):
            is_feature &= [not holds_codes(name) for name in self.feature_names_in_]
        found = find_residuals(sums, coef)
        intercept, scale = pool_sites(found, reference)
        model = SharedModel(coef, intercept, scale * is_feature)
        effects = estimate_effects(found, model, reference, **self._check_options())
        self._covariance_step = None
        self._score_effects = ()
        if self.covariance is not None:
            if sums.roots is None:
                raise ValueError("covariance was set after the first batch. Start again with fit.")
            left = _covbat.find_leftover(sums, found, model, effects)
            step = _covbat.fit_covariance_step(left, self.covariance, reference)
            self._score_effects = tuple(_covbat.estimate_score_effects(left, step, reference))
            self._covariance_step, self.components_ = step._asdict(), step.components
        self.terms_ = list(map(covariates.name_of, sums.terms))
        self.coef_, self.intercept_, self.scale_ = model
        self.gamma_, self.delta_ = effects
        self.harmonised_, self._obstacle = model.scale > 0, None

    def _find_reference(self, sums: SiteSums) -> int | None:
        if self.reference is None:
            return None
        name = check_one_name(self.reference, "reference")
        if name not in sums.sites:
            raise MissingDomainError(
                f"No rows are in the reference site {name!r}; the sites are {listing(sums.sites)}."
            )
        return sums.sites.index(name)


def _check_sites(X: Data, domains: Column) -> None:
    if domains is None:
        raise ValueError("ComBat needs the site of each row; pass them as domains=.")
    check_beside_rows(X, None, domains)


def _refuse_lone_rows(sums: SiteSums) -> None:
    if lone := [site for site, size in zip(sums.sites, sums.sizes, strict=True) if size < 2]:
        raise ValueError(
            f"The site {listing(lone)} has only 1 sample, whose own values cannot be told from the "
            "site's effect. Add rows, drop it, or merge it with another site."
        )


def _inserted(known: tuple[Floats, ...], position: int, new: SiteEffects) -> tuple[Floats, ...]:
    return tuple(np.insert(a, position, b, axis=0) for a, b in zip(known, new, strict=True))
