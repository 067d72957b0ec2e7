"""Giving a pipeline or a search the prediction methods of the model inside it."""

from functools import cache
from types import MethodType
from typing import Any

from sklearn.utils.metaestimators import available_if

from domainshift._inputs.types import Column, Data
from domainshift._steps.roles import step_role


@cache
def _forwarder(name: str) -> Any:
    def method(self: Any, X: Data, *, domains: Column = None, **options: Any) -> Any:
        """Call the final model's method of this name, after any steps before it.

        Parameters
        ----------
        X : rows of shape (n_samples, ...)
            Rows of the kind given to `fit`.
        domains : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. By default that in the `domain_column`, or else the target.
        **options : dict
            Further arguments of that method.

        Returns
        -------
        object
            What that method returns, usually an array with an entry for each row.
        """
        return self._apply(name, X, domains, **options)

    method.__name__ = method.__qualname__ = name
    return method


def _forwarded(name: str) -> Any:
    return available_if(lambda self: self._forwards(name))(_forwarder(name))


class ForwardsPredictions:
    """A subclass has a `_final_model`, and defines `_apply(method, X, domains, **options)`."""

    # These are spelled out for help(), and to replace those of scikit-learn's pipeline.
    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    predict_log_proba = _forwarded("predict_log_proba")
    decision_function = _forwarded("decision_function")
    score_samples = _forwarded("score_samples")

    def _forwards(self, name: str) -> bool:
        return step_role(self._final_model).predicts_by(name)

    def __getattr__(self, name: str) -> Any:
        # Private and fitted names, and all names during unpickling, would recurse.
        if vars(self) and name == name.strip("_") and self._forwards(name):
            return MethodType(_forwarder(name), self)
        return object.__getattribute__(self, name)
