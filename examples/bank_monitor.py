"""Watch a model of who subscribes to a deposit, through a bank's calls of 2008 to 2010.

    python examples/bank_monitor.py bank_time.csv.gz

The file has the calls of UCI's Bank Marketing data (Moro, Cortez and Rita, 2014) without their
duration, with a column `domain` of five periods and the outcome in `target`. Labels come two
batches late. Without a file, calls are simulated. It writes monitor.html and report.html.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import domainshift as ds

BATCH_ROWS, DELAY = 600, 2


def simulated_calls(n_rows):
    """From the fourth period on, interest falls and more of those called are retired."""
    rng, period = np.random.default_rng(0), np.repeat(np.arange(1, 6), n_rows)
    late = np.maximum(period - 3, 0)
    age = rng.normal(40 + 6 * late, 10).round()
    rate = rng.normal(4.8 - 1.5 * late, 0.3).round(2)
    job = np.where(age > 60, "retired", rng.choice(["admin.", "services", "technician"], len(age)))
    subscribes = rng.logistic(size=len(age)) < (age - 60) / 8 + (4.8 - rate) / 2
    columns = {"age": age, "job": job, "euribor3m": rate, "target": 1 * subscribes}
    return pd.DataFrame({"domain": [f"period{number}" for number in period], **columns})


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?", help="a CSV file of the calls")
parser.add_argument("--quick", action="store_true", help="fewer simulated calls")
options = parser.parse_args()

X = pd.read_csv(options.file) if options.file else simulated_calls(600 if options.quick else 2400)
y, periods = X.pop("target"), X.pop("domain")
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))

# The first three periods give training rows, the reference, and batches in which nothing changed.
early = X[periods <= "period3"].sample(frac=1, random_state=0)
train, reference, calm = (early.iloc[part] for part in np.array_split(range(len(early)), 3))
model = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(train, y[train.index])
monitor = ds.ShiftMonitor(model).fit(
    reference, y[reference.index], domains=periods[reference.index]
)

stream = pd.concat([calm, X[periods > "period3"]])
n_batches = len(stream) // BATCH_ROWS
batches = [stream.iloc[rows] for rows in np.array_split(range(len(stream)), n_batches)]
at_arrival = []
for number, batch in enumerate(batches, 1):
    at_arrival.append((result := monitor.update(batch)).estimate.value)
    print(result, end="\n\n")
    if number > DELAY:
        monitor.add_labels(number - DELAY, y[batches[number - DELAY - 1].index])

history = monitor.history_[["alarm", "harmful", "n_labels", "estimate", "low", "high"]]
truth = [model.score(batch, y[batch.index]) for batch in batches]
print(history.assign(at_arrival=at_arrival, truth=truth).round(3).to_string())

monitor.to_html("monitor.html", title="Deposit subscriptions")
report = ds.shift_report(reference, batches[-1], y_source=y[reference.index], model=model)
report.to_html("report.html", title="Deposit subscriptions: the latest calls")
