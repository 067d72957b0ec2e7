"""What our estimators have in common, and how they tell a pipeline which rows they take."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from domainshift._inputs.types import Column, Data
from domainshift._stored_state import VersionedState
from domainshift.primitives.algebra import IN_BATCHES
from domainshift.primitives.memory import require_memory

_Arguments = ParamSpec("_Arguments")
_Estimator = TypeVar("_Estimator")
_Result = TypeVar("_Result")


class DomainEstimator(VersionedState, BaseEstimator):
    """An estimator with `fit(X, y=None, *, domains=None)` on dense or sparse rows."""

    # If so, a pipeline gives it all rows, with `y` masked where there is no label.
    takes_unlabelled_rows = False
    # If so, a pipeline refuses to let a scikit-learn composite hide the domains from it.
    uses_domains = True
    # If so, it may stand before a frozen model, since its output means the same after any fit.
    serves_frozen_models = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class DomainTransformer(TransformerMixin, DomainEstimator):
    """A transformer that keeps float32, and whose `transform` takes `domains`."""

    def fit_transform(self, X: Data, y: Column = None, *, domains: Column = None) -> Data:
        """Fit, and transform the same rows."""
        shape: Any = () if hasattr(X, "__dask_graph__") else getattr(X, "shape", ())
        if len(shape) == 2:
            itemsize = 8 if getattr(X, "dtype", None) == "float64" else 4
            n_bytes = itemsize * shape[0] * self._dense_output_width(shape[1])
            require_memory(n_bytes, "The output", f"Call fit, then transform. {IN_BATCHES}")
        return self.fit(X, y, domains=domains).transform(X, domains=domains)

    def _dense_output_width(self, n_features: int) -> int:
        """As far as it is known before the fit."""
        return 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def all_or_nothing(
    fit: Callable[Concatenate[_Estimator, _Arguments], _Result],
) -> Callable[Concatenate[_Estimator, _Arguments], _Result]:
    """Make a failed or interrupted fit leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(
        self: _Estimator, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return guarded


def accepts(method: Callable[..., Any], argument: str) -> bool:
    """Whether a method has an argument of this name."""
    return _has_argument(getattr(method, "__func__", method), argument)


@functools.lru_cache(maxsize=256)
def _has_argument(function: Callable[..., Any], argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def call_with_domains(
    method: Callable[..., Any], *args: Any, domains: Column, **kwargs: Any
) -> Any:
    """Call a method of any estimator, with `domains` if it takes them."""
    if accepts(method, "domains"):
        kwargs["domains"] = domains
    return method(*args, **kwargs)
