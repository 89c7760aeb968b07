"""Run every row that the results lack: `python -m benchmarks.protocols [--disjoint] [WORD...]`.

With words, only the rows whose names hold all of them.
"""

import argparse
import logging

from benchmarks.protocols import runs
from benchmarks.protocols.runs import ENDING_M, FINE_TUNING, INSEG, JOINT
from benchmarks.protocols.splits import CONSEP, HELD_OUT, MONUSAC
from benchmarks.workspace import record, recorded
from napari_ending.core.learning.deep.step import deep_step

TABLES = [
    (HELD_OUT, ["2-1"], [INSEG, *runs.READINGS]),
    (CONSEP, ["1-1", "2-1"], [INSEG, JOINT, ENDING_M, FINE_TUNING]),
    (CONSEP, ["1-1"], [runs.UNCHECKED]),
    (MONUSAC, ["1-1", "2-1", "2-2", "3-1"], [INSEG, JOINT, ENDING_M, FINE_TUNING]),
    (MONUSAC, ["3-1"], [*runs.DISTILLATIONS, *runs.OMISSIONS]),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--disjoint", action="store_true")
parser.add_argument("words", nargs="*")
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("napari_ending").setLevel(logging.ERROR)
logging.getLogger(deep_step.__module__).setLevel(logging.INFO)

results = "protocols" + "_disjoint" * arguments.disjoint
for split, protocols, methods in TABLES:
    for name, row in {
        f"{split.name} {protocol}: {method}": (split, protocol, method)
        for method in methods
        for protocol in protocols
    }.items():
        if name in recorded(results) or not all(word in name for word in arguments.words):
            continue
        if not all(split.seen_by(step, arguments.disjoint) for step in split.steps(row[1])):
            print(f"{name} cannot be run: one of its steps has no image.")
        else:
            figures = runs.run(*row, arguments.disjoint)
            record(results, recorded(results) | {name: figures}, show=name)
