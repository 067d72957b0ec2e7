"""Local descent on the objectives that are not convex."""

from collections.abc import Callable

from scipy.optimize import minimize

from domainshift._inputs.types import Floats

# The arrays like the parameters that L-BFGS and an objective hold.
DESCENT_COPIES = 36


def descend(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, max_iter: int
) -> tuple[Floats, float, int]:
    """The parameters that L-BFGS reaches, the objective there, and the iterations taken."""

    def flat(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = objective(parameters.reshape(start.shape))
        return value, gradient.ravel()

    options = {"maxiter": max_iter, "ftol": 1e-12, "gtol": 1e-7}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape), float(found.fun), int(found.nit)
