"""The version of pickled state, and the migrations that bring older state up to it."""

from collections.abc import Callable
from typing import Any

from domainshift._inputs.names import name_array, plain_name
from domainshift._stored.first_auto import nest_wide_map, to_blend_of_public_estimators

State = dict[str, Any]
_VERSION_KEY = "_state_version"


def _keep_answering_predict_std(state: State) -> None:
    """Before version 1, `predict_std` answered however badly the chains had mixed."""
    if "coef_draws_" in state:
        state["_is_mixed"] = True


def _name_dates_as_pandas_does(state: State) -> None:
    """Before version 1, a domain that is a date kept NumPy's type, which hashes otherwise."""
    if (names := state.get("domains_")) is not None:
        plain = list(map(plain_name, names))
        state["domains_"] = plain if isinstance(names, list) else name_array(plain)


def _keep_the_scale_of_the_paper(state: State) -> None:
    state["unit_variance"] = False


def _keep_checking_frozen_models(state: State) -> None:
    state["assume_held_out"] = False


def _note_that_nothing_was_rescaled(state: State) -> None:
    state["rescale"] = "auto"
    if "kernel_" in state:
        state["scales_"] = None


def _keep_the_output_unscaled(state: State) -> None:
    state["scale"] = 1.0
    if "layers_" in state:
        state["scale_"] = 1.0


def _nest_the_map_and_stay_uncalibrated(state: State) -> None:
    state["_sharpness"] = 1.0
    if "_view_map" in state:
        state["_view_map"] = nest_wide_map(state["_view_map"])


def _add_the_settings_of_kmm_and_kliep(state: State) -> None:
    state.update(bound=1000.0, max_iter=2000, tol=1e-3)
    if "weights_" in state:
        state["n_iter_"] = 1


# Entry k turns the state of version k into that of version k + 1, by the name of a class or of one
# of its bases. Version 0 is a pickle without a version. A released entry never changes.
MIGRATIONS: list[dict[str, Callable[[State], None]]] = [
    {
        "DomainEstimator": _name_dates_as_pandas_does,
        "AutoAdaptClassifier": to_blend_of_public_estimators,
        "PseudoLabelClassifier": _nest_the_map_and_stay_uncalibrated,
        "ImportanceWeights": _add_the_settings_of_kmm_and_kliep,
        "MSDA": _keep_the_output_unscaled,
        "MDA": _keep_the_scale_of_the_paper,
        "LabelShiftClassifier": _keep_checking_frozen_models,
        **dict.fromkeys(
            ("SharedModel", "MeanMatching", "DANNClassifier", "SDA"),
            _note_that_nothing_was_rescaled,
        ),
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
