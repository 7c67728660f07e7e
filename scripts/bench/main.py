"""Runs prof and its peers on the same work, checks that their answers agree, and prints medians and ratios.

Run it as root on an idle machine. It fails if answers differ or a goal is missed.
"""
import argparse
import fnmatch
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

import harm
import history
import latency
import reading
import recording
import scale
import tracing
import web
from measure import Bench, Disagreement, Figure, output_of

CASES: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    **{f"report-{name}": partial(reading.report_on, name=name, least=least) for name, least in
       {"service-fp": 20, "kernel-fp": 10, "service-dwarf": 10, "compiler-dwarf": 10, "forks-fp": 4}.items()},
    "report-inlines": reading.report_with_inlines,
    "script": reading.script,
    "report-own": reading.own_recording,
    "history": history.queries,
    "html": web.page,
    "pt-sampled": partial(tracing.report_on_trace, exact=False),
    "pt-exact": partial(tracing.report_on_trace, exact=True),
    "start-up": recording.start_up,
    **{f"record-{mode}": partial(recording.recorder_cost, mode=mode) for mode in recording.GOALS},
    **{f"loss-{mode}": partial(recording.loss, mode=mode) for mode in recording.GOALS},
    **{f"replay-{mode}": partial(recording.replayed_rings, mode=mode) for mode in recording.GOALS},
    "harm": harm.target_cost,
    "neighbour": harm.neighbour_cost,
    "page-faults": harm.page_fault_cost,
    "wall": recording.wall_overhead,
    "latency": latency.call_cost,
    **{f"scale-{name}": case for name, case in scale.CASES.items()},
}


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = [output_of(peer, "--version").strip() for peer in ("perf", "samply") if shutil.which(peer)]
    return ", ".join([f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else os.uname().machine})",
                      f"Linux {os.uname().release}", *peers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prof", type=Path)
    parser.add_argument("directory", type=Path, help="for the inputs, which are kept")
    parser.add_argument("cases", nargs="*", default=["*"], help=f"patterns among: {' '.join(CASES)}")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for pattern in arguments.cases:
        if not fnmatch.filter(CASES, pattern):
            parser.error(f"no case matches '{pattern}'; the cases are {', '.join(CASES)}")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.prof.resolve(), arguments.directory.resolve(), arguments.runs)

    print(f"{describe_machine()}\n\n| Work | prof | Beside | Result | Goal |\n| --- | --- | --- | --- | --- |")
    faults = []
    for name, case in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.cases):
            continue
        try:
            for figure in case(bench):
                print(f"| {' | '.join(figure[:5])}{'' if figure.met else ' (missed)'} |", flush=True)
                if not figure.met:
                    faults.append(f"{name}: missed the goal for {figure.work}")
        except Disagreement as disagreement:
            faults.append(f"{name}: {disagreement}")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
