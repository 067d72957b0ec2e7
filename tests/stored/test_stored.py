"""Files that a release wrote must open, and answer the same, in every later one.

`python tests/stored/test_stored.py` stores whatever has no file yet for this version.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import is_regressor

import domainshift as ds

HERE = Path(__file__).parent
OUTPUTS = ("predict_proba", "predict", "transform")


def small_estimators():
    """Only our own classes inside, since scikit-learn's pickles do not outlive its releases."""
    few_draws = {"n_chains": 2, "n_draws": 10}
    mda = ds.MDAClassifier(bandwidths=1, compactness=30, invariance=0)
    special = {
        "MDA-linear": ds.MDA(kernel="linear"),
        "MDA-landmarks": ds.MDA(n_landmarks=8),
        "MSDA-blocks": ds.MSDA(2, block_size=3),
        "SCL": ds.SCL(2, n_pivots=3),
        "DomainPipeline": ds.make_pipeline(ds.DomainScaler(), ds.CORAL(), mda),
        "DomainSearchCV": ds.DomainSearchCV(mda, {"compactness": [3, 30]}),
        "LabelledOnly": ds.LabelledOnly(ds.MDA()),
        "LabelShiftClassifier": ds.LabelShiftClassifier(mda),
        "DANNClassifier": ds.neural.DANNClassifier(),
        "SDA": ds.neural.SDA(4),
    }
    classes = {name: getattr(ds, name) for name in ds.__all__ if hasattr(getattr(ds, name), "fit")}
    for name in classes:
        if "Bayes" in name or name == "ScaledPosteriorClassifier":
            special[name] = classes[name](**few_draws)
    return special | {name: kind() for name, kind in classes.items() if name not in special}


def answer(model, X):
    method = next((name for name in OUTPUTS if hasattr(model, name)), None)
    if method is None:
        return model.weights_
    output = getattr(model, method)(X, domains="target")
    return output.toarray() if hasattr(output, "toarray") else output


def store():
    folder = HERE / ds.__version__
    folder.mkdir(exist_ok=True)
    data = ds.datasets.make_shifted_gaussians(30, n_features=5, n_classes=2, random_state=0)
    X = np.maximum(data.X - data.X.mean(axis=0), 0)
    for name, model in small_estimators().items():
        if not (path := folder / f"{name}.pickle").exists():
            model.fit(X, data.y + X[:, 0] if is_regressor(model) else data.y, domains=data.domains)
            path.write_bytes(pickle.dumps((model, X[:5], answer(model, X[:5])), protocol=4))
    if not (folder / "eye.moments").exists():
        ds.moments(np.eye(3), [1, None, 1], domains="a").save(folder / "eye.moments")


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/*.pickle")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_stored_estimator_answers_the_same(path):
    if path.stem in ("DANNClassifier", "SDA"):
        pytest.importorskip("torch")
    model, X, expected = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(answer(model, X), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("path", sorted(HERE.glob("*/eye.moments")), ids=lambda p: p.parent.name)
def test_stored_moments_open(path):
    moments = ds.Moments.load(path)
    assert moments.cells == [("a", 1), ("a", None)]
    np.testing.assert_allclose(moments.covariance, np.cov(np.eye(3)))


def test_every_estimator_is_stored():
    estimators = {name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")}
    assert estimators <= {path.stem for path in HERE.glob("*/*.pickle")}


if __name__ == "__main__":
    store()
