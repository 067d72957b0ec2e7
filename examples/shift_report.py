"""What changes when a model of heart disease moves from Cleveland to another hospital."""

import argparse

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import domainshift as ds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one target hospital")
targets = ["hungarian", "switzerland", "va"][: 1 if parser.parse_args().quick else None]

data = ds.datasets.fetch_heart_disease(as_frame=True)
columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
model = make_pipeline(columns, LogisticRegression())
old = data.domains == "cleveland"

for target in targets:
    new = data.domains == target
    print(f"== cleveland -> {target} ==\n")
    print(ds.shift_report(data.X[old], data.X[new], y_source=data.y[old], model=model))

    # The report saw no target labels. Here they show how near it came.
    model.fit(data.X[old], data.y[old])
    accuracy = model.score(data.X[new], data.y[new])
    print(f"\nTrue accuracy {accuracy:.1%}; true share of class 1 {data.y[new].mean():.1%}.\n")
    labelled = data.X[new].sample(50, random_state=0)
    print(ds.bounds.binomial(model, labelled, data.y[labelled.index]), end="\n\n")
