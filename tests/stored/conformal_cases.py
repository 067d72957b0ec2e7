"""Each way of calibrating conformal sets and intervals."""

import domainshift as ds
from stored.store import sites, sources, unlabelled


def cases():
    near, far = sites(120, move=0.2), sites(120, move=9)
    one_source = *far[:2], far[2].copy()
    one_source[2][far[2] == "b"] = "a"
    for model in (
        ds.ConformalClassifier(ds.GroupDROClassifier()),
        ds.ConformalRegressor(ds.GroupDRORegressor()),
    ):
        yield model, "target-labels", near
        yield model, "held-out-domains", sources(near)
    for branch, data in (("weights", near), ("widened", one_source)):
        yield ds.ConformalClassifier(ds.GroupDROClassifier()), branch, unlabelled(data)
