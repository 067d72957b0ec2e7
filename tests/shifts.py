"""The real tables and signals with natural domains, by the protocol of their README."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

N_LABELS = 20


class Pair(NamedTuple):
    """The first `N_LABELS` target rows may lend their labels, and are never scored."""

    target: str
    metric: str
    X: pd.DataFrame
    y: np.ndarray
    domains: np.ndarray
    X_target: pd.DataFrame
    y_target: np.ndarray

    @property
    def classifies(self):
        return self.metric != "rmse"

    def fit(self, model, n_labels=0):
        known = [label if row < n_labels else None for row, label in enumerate(self.y_target)]
        rows = {"X_target": self.X_target, "y_target": known if n_labels else None}
        return model.fit(self.X, self.y, domains=self.domains, **rows)

    def outputs(self, model, encoder=None):
        X = self.X_target[N_LABELS:]
        X = X if encoder is None else encoder.transform(X)
        if not self.classifies:
            return model.predict(X)
        return model.predict_proba(X) @ (model.classes_[:, None] == np.unique(self.y))

    def score(self, outputs):
        """RMSE, or else the task's metric in percent."""
        y = self.y_target[N_LABELS:]
        if not self.classifies:
            return np.sqrt(np.mean((outputs - y) ** 2))
        if self.metric == "roc_auc":
            return 100 * roc_auc_score(y, outputs[:, 1])
        return 100 * np.mean(np.unique(self.y)[outputs.argmax(axis=1)] == y)

    def log_loss(self, outputs):
        is_true = self.y_target[N_LABELS:, None] == np.unique(self.y)
        return -np.log(np.maximum((outputs * is_true).sum(axis=1), 1e-15)).mean()

    def linear(self):
        columns = make_column_transformer(
            (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        model = LogisticRegression(max_iter=1000) if self.classifies else Ridge()
        return make_pipeline(columns, StandardScaler(), model)

    def boosted(self):
        kind = HistGradientBoostingClassifier if self.classifies else HistGradientBoostingRegressor
        return kind(random_state=0)


def task_index(real_data):
    return pd.read_csv(real_data / "shifts" / "index.csv", index_col="name")


def pairs(real_data, name, seed=0):
    task, rng = task_index(real_data).loc[name], np.random.default_rng(seed)
    table = pd.read_csv(real_data / "shifts" / f"{name}.csv.gz")
    y, domains = table.pop("target").to_numpy(), table.pop("domain").to_numpy()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    for target in task.targets.split(";"):
        source = np.flatnonzero(domains < target if task.ordered else domains != target)
        old, new = rng.permutation(source)[:4000], np.flatnonzero(domains == target)
        new = rng.permutation(new)[:1500]
        yield Pair(
            target, task.metric, table.iloc[old], y[old], domains[old], table.iloc[new], y[new]
        )
