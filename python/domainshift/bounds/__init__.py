"""What distances and models imply for the error on the target."""

from domainshift.bounds.complexity import Complexity, rademacher, rademacher_complexity
from domainshift.bounds.result import Bound

__all__ = ["Bound", "Complexity", "rademacher", "rademacher_complexity"]

# Results pickle under their public name, so that files outlive a move of the code.
Bound.__module__ = Complexity.__module__ = __name__
