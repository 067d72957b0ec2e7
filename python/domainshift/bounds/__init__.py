"""What distances and models imply for the error on the target.

Each function takes plain numbers by keyword, or a model and data where its terms can be estimated.
"""

from domainshift._stored.public_names import pickle_by_public_names
from domainshift.bounds.complexity import Complexity, rademacher, rademacher_complexity
from domainshift.bounds.fitted import fitted_rademacher
from domainshift.bounds.held_out import binomial, disagreement
from domainshift.bounds.kernel_means import mda_excess_risk, mda_generalization, mmd_deviation
from domainshift.bounds.result import Bound
from domainshift.bounds.vc import alpha_weighted, ben_david, multi_source

__all__ = [
    "Bound",
    "Complexity",
    "alpha_weighted",
    "ben_david",
    "binomial",
    "disagreement",
    "fitted_rademacher",
    "mda_excess_risk",
    "mda_generalization",
    "mmd_deviation",
    "multi_source",
    "rademacher",
    "rademacher_complexity",
]

pickle_by_public_names(__name__)
