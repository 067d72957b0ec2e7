"""Print the speed table: `python -m benchmarks.table [module[:text] ...]`."""

import importlib
import pkgutil
import sys
import warnings

import numpy as np
import sklearn
from threadpoolctl import threadpool_info

from benchmarks import table
from benchmarks.table.harness import blas_flops, table_row


def main(wanted: list[str]) -> None:
    warnings.simplefilter("ignore")
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    print(
        f"{blas['internal_api']} ({blas.get('architecture')}), {blas['num_threads']} threads: "
        f"{blas_flops(np.float64) / 1e9:.0f} GFLOP/s in float64, "
        f"{blas_flops(np.float32) / 1e9:.0f} in float32\n"
    )
    print("| Work | Ours | BLAS limit | Against | Theirs | Ratio | Aim |\n" + "|---" * 7 + "|")
    found = [module.name for module in pkgutil.iter_modules(table.__path__)]
    for request in wanted or [name for name in found if name != "__main__"]:
        name, _, text = request.partition(":")
        module = importlib.import_module(f"benchmarks.table.{name}")
        # Importing skada turns this on, and only its pipelines want it.
        sklearn.set_config(enable_metadata_routing=getattr(module, "NEEDS_ROUTING", False))
        for case in getattr(module, "cases", tuple)():
            if text in case.work:
                print(table_row(case), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
