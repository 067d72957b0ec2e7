"""Remove 34 scanning sites from brain anatomy, keep the effect of age, and take in a new site.

The table is `participants.csv` of the IMPAC autism challenge (Traut et al., 2022) joined with its
`anatomy.csv`: the columns domain (the site), target (the diagnosis), sex, age, and the measures.
"""

import argparse
import os
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import f as f_distribution
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import SplineTransformer

import domainshift as ds

THICKNESS, HELD_OUT = "lh_MeanThickness_thickness", "site33"

parser = argparse.ArgumentParser(description=__doc__)
default = Path(os.environ.get("DOMAINSHIFT_DATA", "."), "shifts", "autism_site.csv.gz")
parser.add_argument("path", nargs="?", type=Path, default=default, help="the table, as CSV")
parser.add_argument("--quick", action="store_true", help="a coarser figure")
options = parser.parse_args()
if not options.path.exists():
    parser.error(f"there is no file {options.path}; pass the path of the table")

scans = pd.read_csv(options.path)
sites = scans["domain"]
X = scans.drop(columns=["domain", "target"])  # the diagnosis must not shape the features
known = sites != HELD_OUT

combat = ds.ComBat(keep="sex", smooth="age")
saved = pickle.dumps(clone(combat).fit(X[known], domains=sites[known]))
# Later, and without the training rows.
model = pickle.loads(saved).add_domain(X[~known], HELD_OUT)
harmonised = model.transform(X, domains=sites)

measures = X.columns[model.harmonised_]
scaled = ds.DomainScaler().fit_transform(X[measures], domains=sites)
versions = {
    "raw": X[measures],
    "ComBat": harmonised[measures],
    "DomainScaler": pd.DataFrame(scaled, columns=measures),
}

# The judge is a linear model of its own, with other splines than ComBat's.
splines = SplineTransformer(knots="quantile", include_bias=False).fit(X[["age"]])
biology = np.c_[splines.transform(X[["age"]]), X["sex"] == "M"]
with_sites = np.c_[biology, pd.get_dummies(sites, drop_first=True)]


def residuals(values, design):
    return values - LinearRegression().fit(design, values).predict(design)


def site_share(values):
    """For each measure, the share that sites explain of the variance that age and sex leave."""
    return 1 - residuals(values, with_sites).var() / residuals(values, biology).var()


# The share that sites would exceed in 5% of the measures if they had no effect.
n_sites, n_free = sites.nunique(), len(X) - with_sites.shape[1] - 1
chance = 1 / (1 + n_free / (n_sites - 1) / f_distribution.isf(0.05, n_sites - 1, n_free))
shares = {name: site_share(values) for name, values in versions.items()}
print(
    f"{len(X):,} people, {n_sites} sites, {len(measures)} measures; {HELD_OUT} added afterwards\n"
)
summary = {}
for name, values in versions.items():
    left = residuals(values, biology)
    summary[name] = {
        "median share of site": shares[name].median(),
        "measures with a site effect (p < 0.05)": (shares[name] > chance).sum(),
        "correlation of thickness with age": values[THICKNESS].corr(X["age"]),
        f"mean offset of {HELD_OUT}, in SD": (left[~known].mean() / left.std()).abs().mean(),
    }
print(pd.DataFrame(summary).to_string(float_format="{:.3g}".format))

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#999999"
plt.rcParams.update({"font.size": 8, "axes.spines.top": False, "axes.spines.right": False})
figure, axes = plt.subplot_mosaic("ab;cd", figsize=(7.2, 5.6), layout="constrained")
ages = pd.DataFrame({"age": np.linspace(X["age"].min(), X["age"].quantile(0.99))})
axes["b"].sharey(axes["a"])
for ax, name in ((axes["a"], "raw"), (axes["b"], "ComBat")):
    thickness = versions[name][THICKNESS]
    ax.scatter(
        X["age"][known], thickness[known], 5, GREY, lw=0, label=f"{n_sites - 1} sites in the fit"
    )
    ax.scatter(X["age"][~known], thickness[~known], 9, ORANGE, lw=0, label="site added afterwards")
    trend = LinearRegression().fit(splines.transform(X[["age"]]), thickness)
    ax.plot(ages, trend.predict(splines.transform(ages)), "k", lw=1.2, label="trend with age")
    ax.set(xlabel="Age (years)", ylabel="Mean cortical thickness, left (mm)")
axes["b"].legend(frameon=False)

offsets = {name: residuals(versions[name][THICKNESS], biology).groupby(sites) for name in versions}
order = offsets["raw"].mean().sort_values().index
ax = axes["c"]
ax.axvline(order.get_loc(HELD_OUT), color=ORANGE, alpha=0.25, lw=5, label="site added afterwards")
ax.axhline(0, color="k", lw=0.5)
for name, colour, marker, nudge in (("raw", GREY, "s", -0.15), ("ComBat", BLUE, "o", 0.15)):
    means, errors = offsets[name].mean()[order], 1.96 * offsets[name].sem()[order]
    style = {"color": colour, "fmt": marker, "ms": 2.5, "lw": 0.7, "label": name}
    ax.errorbar(np.arange(n_sites) + nudge, means, errors, **style)
    ranked = 100 * shares[name].sort_values().to_numpy()
    axes["d"].plot(np.arange(1, len(ranked) + 1), ranked, color=colour, label=name)
ax.set(xlabel="Sites, by raw offset", ylabel="Thickness offset (mm), 95% interval", xticks=[])
axes["d"].axhline(100 * chance, color="k", lw=0.7, ls=":", label="p = 0.05")
axes["d"].set(xlabel="Measures, by rank", ylabel="Variance explained by site (%)", ylim=(0, None))

titles = "Raw", "After ComBat", "Sites, given age and sex", "All measures, given age and sex"
for (letter, ax), title in zip(axes.items(), titles, strict=True):
    ax.set_title(f"{letter}   {title}", loc="left", fontweight="bold")
    if letter in "cd":
        ax.legend(frameon=False)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/harmonise_sites.png", dpi=72 if options.quick else 200)
figure.savefig("figures/harmonise_sites.pdf")
plt.close(figure)
