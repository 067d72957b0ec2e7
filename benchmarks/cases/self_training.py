"""Self-training."""

from functools import partial

import numpy as np

import domainshift as ds
from benchmarks.case import Case
from benchmarks.pairs import beside_one_linear_model
from benchmarks.scenes import SCENES


def from_clusters():
    """The products are with some 3,200 centres and 500 landmarks, and then 128 components."""
    scene = SCENES["tall"]()
    model = ds.PseudoLabelClassifier().fit(scene.X, scene.hide(scene.y), domains=scene.domains)
    centres, landmarks, components = np.ones((20, 3200)), np.ones((20, 500)), np.ones((500, 128))

    def products():
        for rows in np.split(scene.X, 120):
            np.matmul(rows, centres)
            np.matmul(rows @ landmarks, components)

    return partial(model.predict_proba, scene.X), products


CASES = [
    Case(
        "`PseudoLabelClassifier.predict_proba`, 60,000 × 20",
        "its matrix products",
        from_clusters,
        aim=1 / 3,
    ),
    *beside_one_linear_model(ds.PseudoLabelClassifier(), is_linear=False),
]
