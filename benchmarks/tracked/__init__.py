"""The cases as asv benchmarks: one for each piece of work, with its inputs as the parameter."""

import re
import sys
from pathlib import Path

# asv imports this folder as a package of its own.
sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.case import all_cases


class _Benchmark:
    param_names = ("input",)
    timeout = 600

    def setup(self, scene):
        self.call = next(iter(self.cases[scene].calls()))

    def time_call(self, _):
        self.call()

    def peakmem_call(self, _):
        self.call()


def _benchmarks():
    works = {}
    for case in all_cases().values():
        name = "_".join(re.findall(r"\w+", f"{case.table} {case.work.replace(',', '')}"))
        works.setdefault(name, {})[case.scene] = case
    for name, cases in works.items():
        yield name, type(name, (_Benchmark,), {"cases": cases, "params": list(cases)})


globals().update(_benchmarks())
