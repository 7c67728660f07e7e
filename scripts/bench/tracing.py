"""report on a simulated Intel PT trace, beside stock perf.

Both decode every branch and rebuild the stack. First each takes one instruction in PERIOD, with its stack. Then prof's
default, which counts every instruction and call, runs beside the least that gives perf those: the same samples, and
every call.
"""
import contextlib
import importlib
import json
import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

from measure import Bench, Figure, median, output_of, require, run, speedup

LEAST_BYTES = 20 * 2**20
PERIOD = 10007
SAMPLING = f"--itrace=i{PERIOD}ig"
REPORT = ["report", "--stdio", "-n", "--no-children", "--sort", "sym"]
SHARE_TOLERANCE = 0.01


def report_json(bench: Bench, recording: Path, *flags: str) -> Any:
    return json.loads(output_of(bench.prof, "report", "--json", "-i", recording, *flags))


def record(bench: Bench, recording: Path, times: int) -> int:
    """Each of two threads does its work that often. Gives the instructions that ran."""
    os.environ["PROF"] = str(bench.prof)
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "command"))
    simulated = importlib.import_module("simulated_pmu")
    program = simulated.stepped()
    scenario = simulated.Scenario(program)
    for thread in (0, 1):
        scenario.run(thread=thread, cpu=thread, times=times)
    recording.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        machine = simulated.Simulator(scenario, simulated.intel_pt())
        machine.prof("record", "-e", "intel_pt//u", "-o", recording, "--", *machine.command, timeout=600)
    return int(times * sum(step.count for steps in program.threads for step in steps))


def perf_rows(report: Path) -> dict[str, int]:
    """The samples of each function, from lines of a share, a count, a mode and a name."""
    [table] = [part for part in report.read_text().split("# Samples:")[1:] if "instructions" in part.splitlines()[0]]
    rows = [line.split() for line in table.splitlines()]
    return {row[3]: int(row[1]) for row in rows if len(row) >= 4 and row[0].endswith("%") and row[2] == "[.]"}


def compare_rows(theirs: dict[str, int], ours: dict[str, int], period: int) -> None:
    their_sum, our_sum = sum(theirs.values()), sum(ours.values())
    require(abs(their_sum * PERIOD - our_sum * period) <= 4 * PERIOD,
            f"perf counts {their_sum * PERIOD} instructions, and prof {our_sum * period}")
    # The two have different names for some of the C library's functions.
    shared = theirs.keys() & ours.keys()
    require(sum(ours[name] for name in shared) >= 0.9 * our_sum, f"perf names {theirs}, and prof {ours}")
    for name in shared:
        require(abs(theirs[name] / their_sum - ours[name] / our_sum) <= SHARE_TOLERANCE,
                f"perf gives {name} {theirs[name] / their_sum:.1%}, and prof {ours[name] / our_sum:.1%}")


def report_on_trace(bench: Bench, exact: bool) -> Iterator[Figure]:
    """The trace is made each time, as it can be decoded only with the files that the tests last built."""
    if platform.machine() != "x86_64":
        return
    recording, answer = bench.directory / "intel-pt.data", bench.directory / "answer"
    trial = 50
    record(bench, recording, trial)
    times = int(1.05 * trial * LEAST_BYTES / report_json(bench, recording, "--stats")["aux_bytes"])
    instructions = record(bench, recording, times)
    size = report_json(bench, recording, "--stats")["aux_bytes"]
    require(size >= LEAST_BYTES, f"the trace has only {size} bytes")

    flags = [] if exact else [SAMPLING]
    costs = [(run([bench.prof, *REPORT, *flags, "-i", recording]),
              run(["perf", *REPORT, SAMPLING + "c" if exact else SAMPLING, "-i", recording], answer))
             for _ in range(bench.runs)]
    [event] = report_json(bench, recording, "--sort", "sym", *flags)["events"]
    compare_rows(perf_rows(answer), {row["sym"]: row["samples"] for row in event["rows"]}, 1 if exact else PERIOD)
    answer.unlink()
    require(not exact or event["period"] == instructions, f"{instructions} instructions ran, not {event['period']}")
    ours, perf = map(median, zip(*costs))
    yield speedup(f"`{' '.join(['report', *flags])}`, {size / 2**20:.0f} MB of Intel PT", ours.seconds, perf.seconds, 3)
