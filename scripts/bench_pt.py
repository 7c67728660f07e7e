"""Times report on a simulated Intel PT trace beside stock perf's, and checks that they agree. Run it as root.

Usage: bench_pt.py PROF [MEGABYTES]

Both decode every branch and rebuild the stack. First each takes one instruction in PERIOD, with its stack. Then prof's
default, which counts every instruction and call, runs beside the least that gives perf those: the same samples, and
every call.
"""
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

PERIOD = 10007
LEAST_RATIO = 3
MOST_POINTS_APART = 1
SAMPLING = f"--itrace=i{PERIOD}ig"


class Timing(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    output: str


def timed(*command: str) -> Timing:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu, wall = cpu_seconds(), time.monotonic()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Timing(cpu_seconds() - cpu, time.monotonic() - wall, output)


def report_json(prof: str, *flags: str) -> Any:
    return json.loads(timed(prof, "report", "--json", *flags).output)


def record(prof: str, times: int) -> int:
    """Leaves perf.data, in which each of two threads does its work that often. Gives the instructions that ran."""
    os.environ["PROF"] = prof
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "command"))
    simulated = importlib.import_module("simulated_pmu")
    program = simulated.stepped()
    scenario = simulated.Scenario(program)
    for thread in (0, 1):
        scenario.run(thread=thread, cpu=thread, times=times)
    machine = simulated.Simulator(scenario, simulated.intel_pt())
    Path("perf.data").unlink(missing_ok=True)
    machine.prof("record", "-e", "intel_pt//u", "--", *machine.command, timeout=600)
    return int(times * sum(step.count for steps in program.threads for step in steps))


def rows_of(output: str) -> dict[str, int]:
    """The samples of each function, from lines of a share, a count, a mode and a name."""
    [table] = [part for part in output.split("# Samples:")[1:] if "instructions" in part.splitlines()[0]]
    rows = [line.split() for line in table.splitlines()]
    return {row[3]: int(row[1]) for row in rows if len(row) >= 4 and row[0].endswith("%") and row[2] == "[.]"}


def check_agreement(theirs: dict[str, int], ours: dict[str, int], period: int) -> None:
    their_sum, our_sum = sum(theirs.values()), sum(ours.values())
    if abs(their_sum * PERIOD - our_sum * period) > 4 * PERIOD:
        sys.exit(f"perf counts {their_sum * PERIOD} instructions, and prof {our_sum * period}")
    # The two have different names for some of the C library's functions.
    shared = theirs.keys() & ours.keys()
    if sum(ours[name] for name in shared) < 0.9 * our_sum:
        sys.exit(f"perf and prof name different functions: {theirs} and {ours}")
    for name in shared:
        if abs(theirs[name] / their_sum - ours[name] / our_sum) * 100 > MOST_POINTS_APART:
            sys.exit(f"perf gives {name} {theirs[name] / their_sum:.1%}, and prof {ours[name] / our_sum:.1%}")


def measure(prof: str, megabytes: float) -> bool:
    trial = 50
    record(prof, trial)
    instructions = record(prof, int(1.05 * trial * megabytes * 2**20 / report_json(prof, "--stats")["aux_bytes"]) + 1)
    print(f"{report_json(prof, '--stats')['aux_bytes'] / 2**20:.1f} MB of trace, {instructions:,} instructions")

    table = ["report", "--stdio", "-n", "--no-children", "--sort", "sym"]
    fast_enough = True
    cases: list[tuple[str, list[str], int]] = [(SAMPLING, [SAMPLING], PERIOD), (SAMPLING + "c", [], 1)]
    for their_flag, flags, period in cases:
        perf = timed("perf", *table, their_flag)
        print(f"perf report {their_flag}: {perf.cpu_seconds:.2f} s of CPU in {perf.wall_seconds:.2f} s")
        ours = timed(prof, *table, *flags)
        rows = {row["sym"]: row["samples"] for row in report_json(prof, "-s", "sym", *flags)["events"][0]["rows"]}
        check_agreement(rows_of(perf.output), rows, period)
        if period == 1 and sum(rows.values()) != instructions:
            sys.exit(f"{instructions} instructions ran, but prof counts {sum(rows.values())}")
        print(f"prof {' '.join(['report', *flags])}: {ours.cpu_seconds:.2f} s of CPU in {ours.wall_seconds:.2f} s; "
              f"{perf.cpu_seconds / ours.cpu_seconds:.1f}x by CPU, "
              f"{perf.wall_seconds / ours.wall_seconds:.1f}x by clock")
        fast_enough &= perf.wall_seconds >= LEAST_RATIO * ours.wall_seconds
    return fast_enough


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    prof = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if not measure(prof, float(sys.argv[2]) if len(sys.argv) == 3 else 20):
            sys.exit(f"prof is less than {LEAST_RATIO} times as fast")


if __name__ == "__main__":
    main()
