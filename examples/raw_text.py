"""Sentiment from raw text: train on book reviews, and use the model on kitchen reviews."""

import argparse

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifierCV

import domainshift as ds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a small part of the data")
step, n_terms = (10, 300) if parser.parse_args().quick else (1, 5000)

data = ds.datasets.fetch_amazon_text(unlabelled=False)
books, kitchen = (np.flatnonzero(data.domains == name)[::step] for name in ("books", "kitchen"))

adaptations = {"no adaptation": [], "mSDA": [ds.MSDA()], "mSDA, CORAL": [ds.MSDA(), ds.CORAL()]}
for name, adaptation in adaptations.items():
    model = ds.make_pipeline(
        CountVectorizer(ngram_range=(1, 2), max_features=n_terms, dtype=np.float32),
        *adaptation,
        RidgeClassifierCV(alphas=np.logspace(-2, 6, 17)),
    )
    model.fit(data.X[books], data.y[books], X_target=data.X[kitchen])
    print(f"{name}: {100 * model.score(data.X[kitchen], data.y[kitchen]):.1f}")
