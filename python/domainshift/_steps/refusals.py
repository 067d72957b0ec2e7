"""Refusing steps that would run in a pipeline, but quietly adapt nothing."""

from sklearn.frozen import FrozenEstimator

from domainshift._inputs.stacking import Stack
from domainshift._steps.fitting import rows_to_fit
from domainshift._steps.roles import StepRole


def refuse_hidden_domains(role: StepRole, rows: Stack) -> None:
    """scikit-learn's composites pass no `domains` on, so our methods in them would see just one."""
    is_exempt = role.takes("domains") or isinstance(role.step, FrozenEstimator)
    for part in [] if is_exempt else role.parts[1:]:
        if part.uses_domains and len(rows_to_fit(rows, part.fitted_on)[0].domains.names) > 1:
            raise ValueError(
                f"{type(part.step).__name__} needs the domains, which {type(role.step).__name__} "
                "would keep from it. Make it a step of its own, and nest or tune with this "
                "library's make_pipeline and DomainSearchCV."
            )


def refuse_adapting_steps(before_frozen: list[StepRole]) -> None:
    """Our steps change the rows that a model is trained on, and a frozen one is not trained."""
    refitted = (role for role in before_frozen if not isinstance(role.step, FrozenEstimator))
    for part in (part for role in refitted for part in role.parts):
        if not part.serves_frozen_models:
            raise ValueError(
                f"{type(part.step).__name__} adapts the rows that the next step is trained on, but "
                "a frozen model is not trained again. Pass the model without FrozenEstimator. To "
                "adapt it as it is, give it to AutoAdaptClassifier, AutoAdaptRegressor or "
                "LabelShiftClassifier, still frozen; or put ColumnAligner(align_sources=False) or "
                'OptimalTransport(direction="to_source") before it, or DomainScaler before a '
                "model of standardised rows."
            )
