"""Tagging biomedical articles from 100 tagged sentences of web text (after Ben-David et al. 2006).

A good representation keeps both the source loss and the distance between the domains low.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.random_projection import GaussianRandomProjection

import domainshift as ds

LEFT, MIDDLE, RIGHT = range(3)


def token_features(words, sentence, learnt_from):
    """Indicators, each one's position, and which are words. Rare values have no column."""
    words = pd.Series(words)
    lower = words.str.lower()
    shape = words.str.replace("[A-Z]+", "A", regex=True).str.replace("[a-z]+", "a", regex=True)
    columns = [
        (LEFT, lower.groupby(sentence).shift(1, fill_value="<start>")),
        (MIDDLE, lower),
        (RIGHT, lower.groupby(sentence).shift(-1, fill_value="<end>")),
        (MIDDLE, lower.str[-3:]),
        (MIDDLE, shape.str.replace("[0-9]+", "0", regex=True)),
    ]
    blocks = []
    for _, values in columns:
        codes, names = pd.factorize(values)
        block = sp.csr_array((np.ones(len(codes), np.float32), (np.arange(len(codes)), codes)))
        blocks.append(block[:, np.bincount(codes[learnt_from], minlength=len(names)) >= 3])
    widths = [block.shape[1] for block in blocks]
    positions = np.repeat([position for position, _ in columns], widths)
    X = sp.hstack(blocks, format="csr")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # for SGD
    return X, positions, np.repeat(np.arange(len(blocks)) < 3, widths)


def huber_loss(tagger, X, tags):
    """The mean modified Huber loss of the one-against-the-rest classifiers."""
    margins = np.where(tags[:, None] == tagger.classes_, 1, -1) * tagger.decision_function(X)
    return np.where(margins < -1, -4 * margins, np.maximum(1 - margins, 0) ** 2).mean()


def measure(represent, X, tags, tagged, test, samples, quick):
    source = represent(X[tagged])
    unit = np.sqrt((source**2).sum(axis=1).mean())
    source, target = source / unit, represent(X[test]) / unit
    tagger = SGDClassifier(loss="modified_huber", max_iter=20, tol=None, random_state=0)
    grid = {"alpha": [1e-3] if quick else [3e-5, 1e-4, 3e-4, 1e-3, 3e-3]}
    tagger = GridSearchCV(tagger, grid, cv=KFold(3)).fit(source, tags[tagged])
    return {
        "source loss": huber_loss(tagger, source, tags[tagged]),
        "proxy A-distance": ds.proxy_a_distance(
            *(represent(X[r]) for r in samples), random_state=0
        ),
        "target error": 1 - tagger.score(target, tags[test]),
    }


def plot(representations, X, tags, samples):
    rows = np.concatenate(samples)
    kinds = tags[rows].astype("U2")
    is_web = np.arange(len(rows)) < len(samples[0])
    views = [{"web": is_web, "biomedical": ~is_web}, {"noun": kinds == "NN", "verb": kinds == "VB"}]
    shown = (kinds == "NN") | (kinds == "VB")
    figure, panels = plt.subplots(2, len(representations), figsize=(13, 8), layout="constrained")
    for column, (name, represent) in zip(panels.T, representations.items(), strict=True):
        points = PCA(2, svd_solver="arpack", random_state=0).fit_transform(
            represent(X[rows[shown]])
        )
        for panel, groups in zip(column, views, strict=True):
            for label, members in groups.items():
                panel.scatter(*points[members[shown]].T, s=6, alpha=0.5, label=label)
            panel.set(title=name, xticks=[], yticks=[])
            panel.legend()
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/part_of_speech.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10,000 words a domain")
    quick = parser.parse_args().quick
    n_words, n_tested, n_pivots, n_components = (
        (10_000, 2_000, 40, 20) if quick else (500_000, 50_000, 900, 200)
    )
    data, rng = ds.datasets.fetch_part_of_speech(), np.random.default_rng(0)
    web, articles = (np.flatnonzero(data.domains == name) for name in ("ewt", "craft"))
    rows = np.concatenate([web[:n_words], articles[: n_words + n_tested]])
    tags, domains, sentence = data.y[rows], data.domains[rows], data.sentence[rows]
    unlabelled, test = slice(-n_tested), slice(-n_tested, None)
    X, positions, is_word = token_features(data.X[rows], sentence, unlabelled)
    web, articles = (np.flatnonzero(domains[unlabelled] == name) for name in ("ewt", "craft"))
    tagged = np.isin(sentence, rng.choice(np.unique(sentence[web]), 100, replace=False))

    # A pivot is a word in a position, and is predicted from the other two positions.
    shared = np.minimum(X[web].sum(axis=0), X[articles].sum(axis=0)) * is_word
    pivots = np.argsort(-shared, kind="stable")[:n_pivots]
    scl = ds.SCL(
        n_components, pivots=pivots, mask=positions, keep_input=False, target_domain="craft"
    )
    scl.fit(X[unlabelled], domains=domains[unlabelled])
    print(f"{len(web) + len(articles):,} words, {X.shape[1]:,} features, {len(pivots)} pivots")

    representations = {
        "identity": lambda rows: rows,
        "random projection": GaussianRandomProjection(n_components, random_state=0)
        .fit(X)
        .transform,
        "SCL": scl.transform,
    }
    samples = [rng.choice(part, 2_500, replace=False) for part in (web, articles)]
    table = {
        name: measure(represent, X, tags, tagged, test, samples, quick)
        for name, represent in representations.items()
    }
    print(pd.DataFrame(table).T.round(3))
    plot(representations, X, tags, samples)


if __name__ == "__main__":
    main()
