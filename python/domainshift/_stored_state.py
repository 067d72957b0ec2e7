"""The version of pickled state, and the migrations that bring older state up to it."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]
_VERSION_KEY = "_state_version"


def _keep_answering_predict_std(state: State) -> None:
    """Before version 1, `predict_std` answered however badly the chains had mixed."""
    if "coef_draws_" in state:
        state["_is_mixed"] = True


# Entry k turns the state of version k into that of version k + 1, by the name of a class or of one
# of its bases. Version 0 is a pickle without a version. A released entry never changes.
MIGRATIONS: list[dict[str, Callable[[State], None]]] = [
    {
        "PosteriorClassifier": _keep_answering_predict_std,
        "PosteriorRegressor": _keep_answering_predict_std,
    },
]


class VersionedState:
    """Pickles with the version of its state. It must stand before scikit-learn's base classes."""

    def __getstate__(self) -> State:
        return {**vars(self), _VERSION_KEY: len(MIGRATIONS)}

    def __setstate__(self, stored: State) -> None:
        state = dict(stored)
        version = state.pop(_VERSION_KEY, 0)
        if version > len(MIGRATIONS):
            raise ValueError(
                f"This {type(self).__name__} was stored with state version {version}, but this "
                f"release reads up to {len(MIGRATIONS)}. Upgrade domainshift to open it."
            )
        for migrations in MIGRATIONS[version:]:
            for kind in type(self).__mro__:
                if migrate := migrations.get(kind.__name__):
                    migrate(state)
        vars(self).update(state)
