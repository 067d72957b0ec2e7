"""Print the survey: `python -m benchmarks.survey [text[:scene,...] ...]`.

Each cell is the peer's time over ours. The texts pick lines by their names.
"""

import sys
import warnings

from benchmarks.survey import functions, predictors, transformers
from benchmarks.survey.scenes import SCENES
from benchmarks.table.harness import best_seconds, duration, peer_seconds

BUDGET_SECONDS = 0.1


def cell(work, scene, name):
    if (calls := work.calls(scene)) is None:
        return ""
    ours, peer = best_seconds(calls[0], BUDGET_SECONDS), peer_seconds(calls[1], BUDGET_SECONDS)
    print(f"{work.name}, {name}: {duration(ours)} against {duration(peer)}", file=sys.stderr)
    ratio = f"{float(f'{peer / ours:.2g}'):g}"
    return f"**{ratio}**" if work.equivalent and float(ratio) < 1 else ratio


def main(wanted):
    warnings.simplefilter("ignore")
    scenes = {name: make() for name, make in SCENES.items()}
    print(f"| Work | Against | {' | '.join(scenes)} |\n" + "|---" * (len(scenes) + 2) + "|")
    for request in wanted or [""]:
        text, _, chosen = request.partition(":")
        for work in (*functions.works(), *transformers.works(), *predictors.works()):
            if text in work.name:
                cells = [
                    cell(work, scene, name) if not chosen or name in chosen.split(",") else ""
                    for name, scene in scenes.items()
                ]
                against = work.against if work.equivalent else f"*{work.against}*"
                print(f"| {work.name} | {against} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
