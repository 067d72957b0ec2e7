"""Constrained Bayes and its rivals."""

import domainshift as ds


class Classifiers:
    params = (
        ["ConstrainedBayes", "ScaledPosterior", "GroupDRO", "IRM", "DivDis"],
        [1000, 10_000],
    )
    param_names = ("method", "rows_per_source")

    def setup(self, method, rows):
        self.data = ds.datasets.make_spurious(n_per_source=rows, n_target=64, random_state=0)
        self.model = getattr(ds, f"{method}Classifier")()

    def time_fit(self, *_):
        self.model.fit(self.data.X, self.data.y, domains=self.data.domains)


class Regressors:
    params = (["ConstrainedBayes", "ScaledPosterior", "GroupDRO", "IRM"], [1000, 100_000])
    param_names = ("method", "rows_per_source")

    def setup(self, method, rows):
        self.data = ds.datasets.make_linear_gaussian(rows, n_target=64, random_state=0)
        self.model = getattr(ds, f"{method}Regressor")()

    def time_fit(self, *_):
        self.model.fit(self.data.X, self.data.y, domains=self.data.domains)


class PosteriorPrediction:
    def setup(self):
        self.data = data = ds.datasets.make_spurious(random_state=0)
        self.model = ds.ConstrainedBayesClassifier().fit(data.X, data.y, domains=data.domains)

    def time_predict_proba(self):
        self.model.predict_proba(self.data.X)
