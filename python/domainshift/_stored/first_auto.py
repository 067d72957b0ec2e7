"""The migration of an `AutoAdaptClassifier` without a state version, whose models were private."""

import pkgutil
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

State = dict[str, Any]


def nest_wide_map(view_map: State) -> State:
    """Before version 1, the fields of the map to the wide view stood among the others."""
    rest = dict(view_map)
    wide = ("units", "sparse", "centres", "scales", "floor", "wide_centres")
    return {"wide_map": {name: rest.pop(name) for name in wide}, **rest}


def to_blend_of_public_estimators(state: State) -> None:
    state.update(estimator=None, assume="auto", scoring=None, assume_held_out=False)
    if (old := state.pop("_candidates", None)) is None:
        return
    shared = {name: state[name] for name in ("classes_", "n_features_in_")}
    models = {"no adaptation": _logistic(old["logistic"], shared)}
    if old["upweighted"] is not None:
        models["upweighted target labels"] = _logistic(old["upweighted"], shared)
    if old["shrunken"] is not None:
        models["stronger regularisation"] = _shrunken(old["shrunken"], shared)
    share = old["shrunken_share"]
    plain = {"no adaptation": 1 - share, "stronger regularisation": share}
    state["unadapted_"] = _blend(models, plain, shared)
    if old["mix_ratios"] is not None:
        models["class-mix correction"] = _blend(models, plain, shared, np.log(old["mix_ratios"]))
    if old["view_map"] is not None:
        views = shared | {name: state[name] for name in ("domains_", "scaling_", "target_mix_")}
        views |= {"_view_map": nest_wide_map(old["view_map"]), "_target_code": old["target_code"]}
        views |= {"scaling": "auto", "target_domain": state["target_domain"], "_sharpness": 1.0}
        rounds = {"n_components": 128, "n_rounds": 8, "n_neighbors": 5}
        models["pseudo-label clusters"] = _restore(
            "domainshift:PseudoLabelClassifier", views | rounds, _model=old["clusters"]
        )
        views["_view_map"] = views["_view_map"]["wide_map"]
        models["self-trained ridge"] = _restore(
            "domainshift:SelfTrainedRidgeClassifier", views, _model=old["self_trained"]
        )
    state["estimators_"] = {name: models[name] for name in state["weights_"]}
    state["blend_"] = _blend(models, state["weights_"], shared)
    state["encoder_"], state["_takes_finite_rows"] = None, True
    state["_scores"] = state.pop("_accuracies")


def _restore(public_name: str, state: State, **more: Any) -> Any:
    """Return an estimator from state of version 1, so that later migrations apply to it too."""
    kind = pkgutil.resolve_name(public_name)
    estimator = kind.__new__(kind)
    estimator.__setstate__(state | more | {"_state_version": 1})
    return estimator


def _logistic(old: State, shared: State) -> Any:
    coef = old["coef"].T.astype(np.float64)
    intercept = old["intercept"] - coef @ old["mean"]
    if len(coef) == 2:
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    model = LogisticRegression()
    vars(model).update(shared, coef_=coef, intercept_=intercept)
    return model


def _shrunken(old: State, shared: State) -> Any:
    return _restore(
        "domainshift.learners:ShrunkenRidgeClassifier",
        shared,
        root_scale_=old["scale"] if old["units"]["rooted"] else None,
        centre_=old["centre"],
        coef_=old["calibration"]["slope"] * old["coef"],
        intercept_=old["calibration"]["biases"],
    )


def _blend(models: State, weights: dict[str, float], shared: State, offset: Any = 0.0) -> Any:
    members = [models[name] for name, weight in weights.items() if weight > 0]
    return _restore(
        "domainshift.learners:BlendClassifier",
        {"classes_": shared["classes_"], "estimators": members, "estimators_": members},
        weights=[weight for weight in weights.values() if weight > 0],
        slope=1.0,
        offset=offset,
        resample=False,
    )
