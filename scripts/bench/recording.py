"""What record and stat cost, beside stock perf."""
import json
import statistics
from pathlib import Path
from typing import Iterator

from inputs import program
from measure import Bench, Command, Figure, fraction, median, output_of, race, require, run, speedup

PERF_STACKS = {"fp": ["-g"], "dwarf": ["--call-graph", "dwarf"]}
# Of perf's CPU time, and of its file's size.
GOALS = {"fp": (0.5, 1.25), "dwarf": (1, 0.2)}


def counts_of(bench: Bench, recording: Path) -> tuple[int, int]:
    """The samples that it holds, and those that were lost."""
    report = json.loads(output_of(bench.prof, "report", "--json", "--sort", "comm", "-i", recording))
    return sum(int(event["samples"]) for event in report["events"]), int(report["lost"])


def start_up(bench: Bench) -> Iterator[Figure]:
    output = bench.directory / "true.data"
    ours, perf = race(5 * bench.runs, *([tool, "record", "-o", output, "--", "true"] for tool in (bench.prof, "perf")))
    yield speedup("`record -- true`", ours.seconds, perf.seconds, 10)
    ours, perf = race(100 * bench.runs, *([tool, "stat", "--", "true"] for tool in (bench.prof, "perf")))
    yield speedup("`stat -- true`", ours.seconds, perf.seconds, 3)


def recorder_cost(bench: Bench, mode: str) -> Iterator[Figure]:
    files = [bench.directory / "ours.data", bench.directory / "theirs.data"]
    work = ["-e", "cpu-clock", "-F", 4000, "--", program(bench, "service.cpp"), 600000, 2]
    commands: list[Command] = [[bench.prof, "record", "-o", files[0], "--call-graph", mode, *work],
                               ["perf", "record", "-o", files[1], *PERF_STACKS[mode], "-z", *work]]
    costs, sizes = [], []
    for _ in range(bench.runs):
        costs.append([run(command) for command in commands])
        (ours, _), (theirs, _) = (counts_of(bench, file) for file in files)
        require(min(ours, theirs) >= 20_000 and 0.8 < ours / theirs < 1.25, f"{ours} samples, and perf took {theirs}")
        sizes.append([files[0].stat().st_size / ours, files[1].stat().st_size / theirs])
    our_cost, perf_cost = map(median, zip(*costs))
    our_size, perf_size = map(statistics.median, zip(*sizes))
    most_time, most_size = GOALS[mode]
    yield fraction(f"the recorder's CPU time at 4 kHz, `{mode}`", our_cost.cpu_seconds, perf_cost.cpu_seconds, "s",
                   most_time)
    yield fraction(f"its file, for each sample, `{mode}`", our_size, perf_size, "bytes", most_size)


def loss(bench: Bench, mode: str) -> Iterator[Figure]:
    output = bench.directory / "ours.data"
    kept = lost = 0
    for _ in range(bench.runs):
        run([bench.prof, "record", "-o", output, "-e", "cpu-clock", "-F", 20000, "--call-graph", mode, "--",
             program(bench, "service.cpp"), 400000, 2])
        counts = counts_of(bench, output)
        kept, lost = kept + counts[0], lost + counts[1]
    percent = 100 * lost / (kept + lost)
    yield Figure(f"loss at 20 kHz on two busy cores, `{mode}`", f"{lost:,} of {kept + lost:,}", "", f"{percent:.2g}%",
                 "none" if mode == "fp" else "under 0.1%", lost == 0 if mode == "fp" else percent < 0.1)
