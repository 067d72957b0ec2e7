"""Self-training."""

import domainshift as ds
from benchmarks.pairs import beside_one_linear_model

CASES = [*beside_one_linear_model(ds.PseudoLabelClassifier(), is_linear=False)]
