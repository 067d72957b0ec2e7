import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA, KernelPCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import domainshift as ds
from conventions import site_data

X, Y, DOMAINS = site_data()
X = X + np.random.default_rng(1).normal(size=X.shape) * 2
CLASSIFIERS = {"near": KNeighborsClassifier(), "linear": LogisticRegression()}


def test_it_equals_plain_pipelines_and_summarises_both_ways():
    embeddings = {"none": None, "PCA": PCA(2), "kernel": KernelPCA(3, kernel="rbf", gamma=0.01)}
    result = ds.sensitivity_analysis(embeddings, CLASSIFIERS, X, Y, domains=DOMAINS)
    split = {"groups": DOMAINS, "cv": LeaveOneGroupOut()}
    expected = np.array(
        [
            [
                cross_val_score(make_pipeline(e, c), X, Y, **split).mean()
                for c in CLASSIFIERS.values()
            ]
            for e in embeddings.values()
        ]
    )
    np.testing.assert_allclose(result.table(), expected)
    for by, axis in (("embedding", 1), ("classifier", 0)):
        mean, summary = expected.mean(axis), result.summary(by)
        np.testing.assert_allclose(summary["mean"], mean)
        np.testing.assert_allclose(summary["variation"], expected.std(axis, ddof=1) / mean)


@pytest.mark.parametrize("protocol", ["unlabelled", 9])
def test_it_equals_compare_on_our_steps(protocol):
    embeddings = {"MDA": ds.MDA(), "both": ds.make_pipeline(ds.CORAL(), ds.MDA())}
    options = {"domains": DOMAINS, "protocol": protocol, "n_repeats": 2}
    result = ds.sensitivity_analysis(embeddings, CLASSIFIERS, X, Y, **options)
    models = {name: ds.make_pipeline(e, LogisticRegression()) for name, e in embeddings.items()}
    expected = ds.compare(models, X, Y, **options).summary()["mean"]
    np.testing.assert_allclose(result.table()["linear"], expected[list(embeddings)])


def test_each_embedding_is_fitted_once_a_fold():
    calls = []

    class Counted(CountVectorizer):
        def fit_transform(self, texts, y=None):
            calls.append(len(texts))
            return super().fit_transform(texts)

    texts = pd.Series([f"class{label} word" for label in Y])
    result = ds.sensitivity_analysis({"words": Counted()}, CLASSIFIERS, texts, Y, domains=DOMAINS)
    assert calls == [80] * 3
    assert (result.table() == 1).all(axis=None)


def test_a_failing_embedding_is_named():
    embeddings = {"wide": PCA(50), "none": "passthrough"}
    with pytest.warns(UserWarning, match=r"'wide \+ near'"):
        result = ds.sensitivity_analysis(embeddings, CLASSIFIERS, X, Y, domains=DOMAINS)
    assert result.summary()["count"].to_dict() == {"wide": 0, "none": 2}
    assert "n_components=50" in str(result)
