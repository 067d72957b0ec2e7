"""How well do scores without target labels rank methods? Prints the table in the manual."""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize

import domainshift as ds

SCORERS = ["importance_weighted", "reverse_validation", "confidence"]


def studies():
    """Name, data, features, and whether each source is used alone."""
    heart = ds.datasets.fetch_heart_disease(complete_rows=True)
    yield "Hospitals", heart, StandardScaler().fit_transform(heart.X), False
    office = ds.datasets.fetch_office_caltech()
    yield "Office-Caltech", office, reduced(np.sqrt(normalize(office.X, "l1"))), True
    reviews = ds.datasets.fetch_amazon_reviews(split="train")
    yield "Amazon", reviews, reduced(reviews.X.log1p()), True
    digits = ds.datasets.fetch_mnist_usps()
    yield "MNIST and USPS", digits, reduced(normalize(digits.X)), True


def reduced(X):
    """60 principal components of unit variance on average. No label is used."""
    components = PCA(60, random_state=0).fit_transform(X)
    return components / components.std()


def methods():
    linear = LogisticRegression(C=0.1, max_iter=500)
    steps = {
        "per-domain scaling": ds.DomainScaler(),
        "CORAL": ds.CORAL(),
        "subspaces": ds.SubspaceAlignment(),
        "weights": ds.ImportanceWeights(),
    }
    models = {name: ds.make_pipeline(step, linear) for name, step in steps.items()}
    return models | {"neighbours": KNeighborsClassifier(15)}


def ranking(result):
    """For each scorer, the accuracy of its picks and its rank correlation with accuracy."""
    accuracy = result.table("accuracy")
    row = {
        "tasks": str(accuracy.shape[1]),
        "no adaptation": f"{100 * accuracy.loc['no adaptation'].mean():.1f}",
        "random pick": f"{100 * accuracy.mean(axis=None):.1f}",
        "best pick": f"{100 * accuracy.max().mean():.1f}",
    }
    for scorer in SCORERS:
        table = result.table(scorer)
        picked = accuracy.where(table == table.max()).mean().mean()
        correlation = accuracy.corrwith(table, method="spearman").mean()
        row[scorer] = f"{100 * picked:.1f} ({correlation:.2f})"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the hospitals only")
    quick = parser.parse_args().quick
    # That is the case for the digits, and the table shows what comes of it.
    warnings.filterwarnings("ignore", "The source and the target do not overlap")
    rows = {}
    for name, data, X, pairs in studies():
        options = {"protocol": "unlabelled", "scoring": ["accuracy", *SCORERS], "pairs": pairs}
        rows[name] = ranking(ds.compare(methods(), X, data.y, domains=data.domains, **options))
        if quick:
            break
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
