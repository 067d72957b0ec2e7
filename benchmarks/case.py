"""What a benchmark case is, and the list of them all."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from benchmarks import cases
from benchmarks.scenes import MANY_ROWS, SCENES


class Case(NamedTuple):
    """One piece of work, done by us and by a peer.

    `calls()` builds the inputs, and returns our call and the peer's. If the peer needs a package or
    time to set up, it yields them in turn instead, because asv takes only the first.
    """

    work: str
    against: str
    calls: Callable
    # The ratio of the peer's time to ours to reach. None if the peer does less, as a yardstick.
    aim: float | None = 1
    # The operations in the unavoidable matrix products, and their type.
    flops: float = 0
    dtype: type = np.float64
    table: str = "aims"
    scene: str = ""


def survey(work, against, calls, aim=1, scenes=MANY_ROWS):
    """A case for each kind of input. `calls` takes a `Scene`."""

    def on(name):
        return calls(SCENES[name]())

    return [Case(work, against, partial(on, s), aim, table="survey", scene=s) for s in scenes]


def survey_estimator(name, method, against, fits, aim=1, method_aim=1):
    """Survey `fit` and one method. `fits(scene)` gives two calls that return a fitted model."""

    def applications(scene):
        ours, peer = (getattr(fit(), method) for fit in fits(scene))
        new = scene.new
        options = (
            {"domains": new.domains} if "domains" in inspect.signature(peer).parameters else {}
        )
        return partial(ours, new.X, **options), partial(peer, new.X, **options)

    return [
        *survey(f"{name}, fit", against, fits, aim),
        *survey(f"{name}, {method}", "the same", applications, method_aim, SCENES),
    ]


def all_cases():
    """Every case by its full name: table/family/work/peer, and /input in the survey."""
    found = {}
    for family in pkgutil.iter_modules(cases.__path__):
        for case in import_module(f"{cases.__name__}.{family.name}").CASES:
            parts = case.table, family.name, case.work, case.against, case.scene
            name = "/".join(filter(None, parts)).replace("`", "")
            if found.setdefault(name, case) is not case:
                raise ValueError(f"Two cases are named {name!r}.")
    return found
