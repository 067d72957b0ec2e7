"""Harmony on an AnnData's arrays: the mixing before and after, a batch added later, and a figure.

    python examples/single_cell.py cells.h5ad --batch batch --cell-type cell_type

The file needs principal components in `obsm["X_pca"]`, and reading it needs `pip install anndata`.
Without a file, the cells are simulated.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

import domainshift as ds

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?", help="an .h5ad file")
parser.add_argument("--batch", default="batch", help="the column of obs with the batches")
parser.add_argument("--cell-type", default="cell_type", help="that with the types, only to judge")
parser.add_argument("--quick", action="store_true", help="PCA for t-SNE")
options = parser.parse_args()


def simulate(n_cells=1800, n_types=5, width=20):
    """`obs` and `obsm` for three batches, each with its own mix of types and shift for each."""
    rng = np.random.default_rng(0)
    batches = np.arange(n_cells) % 3
    mixes = rng.dirichlet(np.full(n_types, 3), 3)
    types = np.array([rng.choice(n_types, p=mixes[batch]) for batch in batches])
    means = 2 * rng.normal(size=(n_types, width)) + rng.normal(size=(3, 1, width))
    means += rng.normal(size=means.shape) / 2
    names = {options.batch: np.array(["run 1", "run 2", "run 3"])[batches]}
    obs = pd.DataFrame(names | {options.cell_type: [f"type {code + 1}" for code in types]})
    return obs, {"X_pca": means[batches, types] + rng.normal(size=(n_cells, width))}


if options.file:
    import anndata

    adata = anndata.read_h5ad(options.file)
    obs, obsm = adata.obs, adata.obsm
else:
    obs, obsm = simulate()
X, batches, types = obsm["X_pca"], obs[options.batch], obs[options.cell_type]

obsm["X_pca_harmony"] = ds.Harmony().fit_transform(X, domains=batches)

# A batch that comes later needs only the fitted model and its own cells.
late = batches.iloc[-1]
is_late = (batches == late).to_numpy()
model = ds.Harmony().fit(X[~is_late], domains=batches[~is_late])
added = model.add_domain(X[is_late], late).transform(X, domains=batches)

scores = {}
for name, Z in {"uncorrected": X, "Harmony": obsm["X_pca_harmony"], f"{late} added": added}.items():
    transfer = KNeighborsClassifier().fit(Z[~is_late], types[~is_late])
    mixing = ds.lisi(Z, obs[[options.batch, options.cell_type]]).mean(axis=0)
    scores[name] = [*mixing, transfer.score(Z[is_late], types[is_late])]
columns = ["batch LISI", "type LISI", f"types right in {late}"]
print(pd.DataFrame(scores, columns).T.round(3))

view = "pca" if options.quick else "tsne"
axes = ds.plot.before_after(X, obsm["X_pca_harmony"], types, domains=batches, method=view)
for row, colour in zip(axes, ("batch", "cell type"), strict=True):
    for panel, stage in zip(row, ("Uncorrected", "Harmony"), strict=True):
        panel.set_title(f"{stage}, by {colour}")
Path("figures").mkdir(exist_ok=True)
axes[0, 0].figure.savefig(path := "figures/single_cell.png", dpi=150)
print(path)
