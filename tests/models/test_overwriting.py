import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RANSACRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

from domainshift._models.overwriting import rows_for

X = np.random.default_rng(0).random((40, 3))
LINEAR = [
    kind
    for name, kind in all_estimators(["classifier", "regressor"])
    if kind.__module__.startswith("sklearn.linear_model") and not name.startswith("MultiTask")
]


class OwnRidge(Ridge):
    pass


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", "CF")
def test_models_that_get_no_copy_leave_the_rows_alone(order):
    n_spared = 0
    for kind in LINEAR:
        model, rows = kind(), X.copy(order)
        y = X[:, 0] > 0.5 if is_classifier(model) else X[:, 0] + 1
        if rows_for(model, rows) is rows:
            model.fit(rows, y).predict(rows)
            assert np.array_equal(rows, X), kind
            n_spared += 1
    assert n_spared > 20
    assert rows_for(FrozenEstimator(Ridge()), X) is X


@pytest.mark.parametrize(
    "model",
    [Ridge(copy_X=False), OwnRidge(), RANSACRegressor(), make_pipeline(StandardScaler(), Ridge())],
)
def test_any_other_model_gets_a_copy(model):
    for wrapped in (model, FrozenEstimator(model)):
        assert not np.shares_memory(rows_for(wrapped, X), X)
