"""Kernel weights, weights for new rows, TrAdaBoost and the linear Monge map."""

import domainshift as ds
from stored.store import counts, sites, small_mda, sources, unlabelled


def cases():
    plain, three = sites(), sites(n_classes=3)
    yield ds.ImportanceWeights(), "linear-function", plain
    yield ds.ImportanceWeights(cv=None), "sparse-function", counts()
    yield ds.ImportanceWeights(classifier=small_mda()), "own-classifier", plain
    yield ds.ImportanceWeights("ulsif", min_effective_share=0.9), "ulsif-function", plain
    yield ds.ImportanceWeights("kliep"), "kliep", plain
    yield ds.ImportanceWeights("kmm"), "kmm", plain
    for voting in ("hard", "soft"):
        model = ds.TrAdaBoostClassifier(ds.GroupDROClassifier(), n_estimators=3, voting=voting)
        yield model, voting, unlabelled(three, 9)
    yield ds.TrAdaBoostRegressor(ds.GroupDRORegressor(), n_estimators=5), "plain", plain
    yield ds.LinearMonge(), "plain", plain
    yield ds.LinearMonge(), "wide", sites(12, 10)
    yield ds.LinearMonge(ridge=0.5), "ridge", plain, "fit_moments"
    yield ds.LinearMonge(ridge=0.5), "span", sites(12, 10)
    yield ds.LinearMonge(), "awaits-target", sources(plain), "partial_fit"
