"""The primitives and the methods on them, over sizes, dtypes, sparsity and threads."""

import numpy as np
from threadpoolctl import threadpool_limits

import domainshift as ds
from benchmarks import inputs

DTYPES = ("float64", "float32")


def rows(layout, n_rows, n_features, dtype, seed=0):
    if layout == "sparse":
        return inputs.counts(n_rows, n_features, np.dtype(dtype), n_features // 50 + 1, seed)
    return inputs.dense(n_rows, n_features, np.dtype(dtype), seed)


class Gram:
    params = ((100, 5000), (8, 64, 768), DTYPES, ("dense", "sparse"))
    param_names = ("rows", "features", "dtype", "layout")

    def setup(self, n_rows, n_features, dtype, layout):
        self.X, self.Y = (rows(layout, n_rows, n_features, dtype, seed) for seed in (0, 1))
        self.V = inputs.dense(n_rows, 4, np.dtype(dtype))

    def time_gram(self, *_):
        ds.gram(self.X, self.Y)

    def time_gram_dot(self, *_):
        ds.gram_dot(self.X, self.Y, self.V)

    def peakmem_gram_dot(self, *_):
        ds.gram_dot(self.X, self.Y, self.V)


class Covariances:
    params = (((100, 10), (100_000, 128), (10_000, 768), (500, 3000)), DTYPES, ("dense", "sparse"))
    param_names = ("shape", "dtype", "layout")

    def setup(self, shape, dtype, layout):
        self.X, self.Y = (rows(layout, *shape, dtype, seed) for seed in (0, 1))

    def time_moments(self, *_):
        ds.moments(self.X)

    def peakmem_moments(self, *_):
        ds.moments(self.X)

    def time_coral(self, *_):
        ds.coral(self.X, self.Y)

    def time_msda(self, *_):
        ds.MSDA(2).fit_transform(self.X)


class Discriminant:
    params = ((200, 2000), DTYPES)
    param_names = ("rows", "dtype")

    def setup(self, n_rows, dtype):
        self.X, self.y, self.domains = inputs.labelled(n_rows, 64, dtype=np.dtype(dtype))

    def time_mda(self, *_):
        ds.MDA().fit(self.X, self.y, domains=self.domains)

    def peakmem_mda(self, *_):
        ds.MDA().fit(self.X, self.y, domains=self.domains)

    def time_mda_classifier(self, *_):
        ds.MDAClassifier().fit(self.X, self.y, domains=self.domains)


class Threads:
    params = (1, 2, 4)
    param_names = ("threads",)

    def setup(self, n_threads):
        self.X, self.y, self.domains = inputs.labelled(4000, 256)
        self.limit = threadpool_limits(n_threads)

    def teardown(self, _):
        self.limit.restore_original_limits()

    def time_gram(self, _):
        ds.gram(self.X)

    def time_moments(self, _):
        ds.moments(self.X)

    def time_mda(self, _):
        ds.MDA().fit(self.X, self.y, domains=self.domains)
