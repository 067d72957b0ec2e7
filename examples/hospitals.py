"""Which features and which classifier would hold up at a fifth hospital?

A whole study on the heart disease records of four hospitals, with their gaps and text columns.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import domainshift as ds
from domainshift import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="fewer settings and models")
quick = parser.parse_args().quick
Path("figures").mkdir(exist_ok=True)


def save(ax, name):
    ax.figure.savefig(f"figures/hospitals_{name}.png", dpi=110)
    plt.close(ax.figure)


heart = ds.datasets.fetch_heart_disease(as_frame=True)
X, y, hospitals = heart.X, heart.y, heart.domains

# Encoding is a step of each model, so a held-out hospital never shapes it unless that is allowed.
encode = make_column_transformer(
    (
        make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        make_column_selector(dtype_include="number"),
    ),
    (
        make_pipeline(
            SimpleImputer(strategy="most_frequent"),
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        ),
        make_column_selector(dtype_exclude="number"),
    ),
)
linear = LogisticRegression(max_iter=1000)

print("How far is one hospital from the rest?\n")
away = hospitals == "switzerland"
print(ds.shift_report(X[~away], X[away], y_source=y[~away], model=make_pipeline(encode, linear)))
encoded = encode.fit_transform(X)
save(plot.distances(ds.domain_distances(encoded, domains=hospitals), label="MMD²"), "distances")
save(plot.densities(X["thalach"], domains=hospitals), "heart_rate")
save(plot.cumulative_curves(X["chol"], domains=hospitals), "cholesterol")
save(plot.embedding(encoded, y, domains=hospitals), "patients")


def tuned(*steps, protocol="unseen"):
    """Tuned across the training hospitals, inside each fold of the comparison."""
    grid = {"logisticregression__C": [0.1] if quick else [0.01, 0.1, 1.0]}
    model = ds.make_pipeline(encode, *steps, linear)
    return ds.DomainSearchCV(model, grid, protocol=protocol, scoring="auc")


print("\nDoes adaptation help, given the new hospital's records but not its diagnoses?\n")
models = {
    "CORAL": tuned(ds.CORAL(), protocol="unlabelled"),
    "importance weights": tuned(ds.ImportanceWeights(), protocol="unlabelled"),
    "MDA": tuned(ds.MDA()),
}
result = ds.compare(
    {"CORAL": models["CORAL"]} if quick else models,
    X,
    y,
    domains=hospitals,
    protocol="unlabelled",
    scoring=["sensitivity", "specificity", "auc"],
    baseline=tuned(),
    keep_predictions=True,
)
print(result)
ax = result.plot("sensitivity")
ax.set_title("Did adaptation help? Heart disease at four hospitals")
save(ax, "sensitivity")
save(result.plot("auc"), "auc")
plain = result.predictions.query("model == 'no adaptation'")
save(plot.roc_curves(plain["y"], plain["decision"], domains=plain["domain"]), "roc")

print("\nWith nothing from the new hospital, do the features or the classifier matter more?\n")
embeddings = {
    "none": encode,
    "PCA": ds.make_pipeline(encode, PCA(8)),
    "kernel PCA": ds.make_pipeline(encode, KernelPCA(8, kernel="rbf", random_state=0)),
    "MDA": ds.make_pipeline(encode, ds.MDA()),
}
classifiers = {"logistic": linear, "naive Bayes": GaussianNB()}
if not quick:
    classifiers |= {
        "neighbours": KNeighborsClassifier(15),
        "SVM": SVC(),
        "forest": RandomForestClassifier(min_samples_leaf=5, random_state=0),
    }
grid = ds.sensitivity_analysis(embeddings, classifiers, X, y, domains=hospitals, scoring="auc")
print(grid)
save(grid.plot(), "grid")
save(plot.boxes(grid, "embedding"), "embeddings")
save(plot.boxes(grid, "classifier"), "classifiers")
