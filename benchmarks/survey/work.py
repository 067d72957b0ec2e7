"""One line of the survey."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class Work(NamedTuple):
    """`calls(scene)` gives our call and the peer's, or None where the scene does not apply.

    A peer that is not `equivalent` does less, and is only a yardstick.
    """

    name: str
    against: str
    calls: Callable
    equivalent: bool = True


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def takes_domains(method):
    return "domains" in inspect.signature(method).parameters


def on_many_rows(calls):
    return lambda scene: None if scene.one_row else calls(scene)


def estimator_works(name, method, fits, against, *, equivalent=True, same_model=True):
    """The fit and one method. `fits(scene)` gives two calls that return a fitted estimator.

    Unless the two end in the `same_model`, the peer's method is only a yardstick too.
    """

    def applications(scene):
        ours, peer = (getattr(fit(), method) for fit in fits(scene))
        new = scene.new
        options = {"domains": new.domains} if takes_domains(peer) else {}
        return partial(ours, new.X, **options), partial(peer, new.X, **options)

    yield Work(f"{name}, fit", against, on_many_rows(fits), equivalent)
    yield Work(f"{name}, {method}", "the same", applications, same_model)
