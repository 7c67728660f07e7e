"""What record and stat cost, beside stock perf."""
import json
import re
import statistics
from pathlib import Path
from typing import Iterator, NamedTuple

from inputs import program
from measure import Bench, Command, Figure, fraction, output_of, race, require, run, speedup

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
    yield speedup("`stat -- true`", ours.seconds, perf.seconds, 1.5)


def recorders(bench: Bench, mode: str) -> list[Command]:
    return [[bench.prof, "record", "--call-graph", mode], ["perf", "record", *PERF_STACKS[mode], "-z"]]


class Recorded(NamedTuple):
    samples: float
    cpu_seconds: float
    file_bytes: float


def record_service(bench: Bench, mode: str, requests: int) -> list[Recorded]:
    """The medians for prof, then for perf."""
    output = bench.directory / "recorded.data"
    work = ["-o", output, "-e", "cpu-clock", "-F", 4000, "--", program(bench, "service.cpp"), requests, 2]

    def once(recorder: Command) -> Recorded:
        cost = run([*recorder, *work])
        return Recorded(counts_of(bench, output)[0], cost.cpu_seconds, output.stat().st_size)

    rounds = [[once(recorder) for recorder in recorders(bench, mode)] for _ in range(bench.runs)]
    return [Recorded(*(statistics.median(column) for column in zip(*runs))) for runs in zip(*rounds)]


def recorder_cost(bench: Bench, mode: str) -> Iterator[Figure]:
    ours, perf = record_service(bench, mode, 600000)
    require(min(ours.samples, perf.samples) >= 20_000 and 0.8 < ours.samples / perf.samples < 1.25,
            f"{ours.samples} samples, and perf took {perf.samples}")
    most_time, most_size = GOALS[mode]
    yield fraction(f"the recorder's CPU time at 4 kHz, `{mode}`, {ours.samples:,.0f} samples", ours.cpu_seconds,
                   perf.cpu_seconds, "s", most_time)
    # Naming the addresses at the end costs the same however long the recording.
    our_step, perf_step = (1e6 * (long.cpu_seconds - short.cpu_seconds) / (long.samples - short.samples)
                           for long, short in zip((ours, perf), record_service(bench, mode, 60000)))
    yield Figure(f"the same for each further sample, `{mode}`", f"{our_step:.2g} us", f"perf {perf_step:.2g} us",
                 f"{our_step / perf_step:.2f}")
    yield fraction(f"its file, for each sample, `{mode}`", ours.file_bytes / ours.samples,
                   perf.file_bytes / perf.samples, "bytes", most_size)


def loss(bench: Bench, mode: str) -> Iterator[Figure]:
    """Some kernels count samples as lost at this rate though no ring is full, so that is shown apart."""
    output = bench.directory / "recorded.data"
    # A ring reports its loss only ahead of a later record, which the second command supplies.
    work = ["-o", output, "-e", "cpu-clock", "-F", 20000, "--", "sh", "-c", '"$0" 400000 2; sleep 0.5; "$0" 5000 2',
            program(bench, "service.cpp")]
    taken, lost, in_rings = [0, 0], [0, 0], [0, 0]
    for _ in range(bench.runs):
        for index, recorder in enumerate(recorders(bench, mode)):
            run([*recorder, *work])
            kept, missing = counts_of(bench, output)
            taken[index] += kept + missing
            lost[index] += missing
            lines = output_of(bench.prof, "script", "-i", output, "--show-lost-events", "-F", "tid")
            in_rings[index] += sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", lines)))

    def figure(work: str, counts: list[int]) -> Figure:
        ours, perf = (f"{count:,} of {total:,}" for count, total in zip(counts, taken))
        return Figure(work, ours, f"perf {perf}", f"{100 * counts[0] / taken[0]:.2g}%")

    yield figure(f"loss to full rings at 20 kHz on two busy cores, `{mode}`", in_rings)._replace(
        goal="none" if mode == "fp" else "under 0.1%",
        met=in_rings[0] == 0 if mode == "fp" else in_rings[0] < taken[0] / 1000)
    yield figure(f"all that the kernel counted as lost, `{mode}`", lost)


def replayed_rings(bench: Bench, mode: str) -> Iterator[Figure]:
    command = [bench.prof.with_name("replay-rings"), mode, 128, bench.directory / "recorded.data",
               program(bench, "service.cpp"), 200000, 2]
    runs = [[json.loads(line) for line in output_of(*command).splitlines()] for _ in range(bench.runs)]
    for replays in zip(*runs):
        require(all(0 < one["offered"] == one["samples"] for one in replays), f"samples went missing: {replays}")
        per_core, in_all = (statistics.median(one["samples"] * 1e9 / one[clock] for one in replays)
                            for clock in ("cpu_ns", "wall_ns"))
        yield Figure(f"128 replayed rings, `{mode}`, most lanes: {replays[0]['cpus']}",
                     f"{in_all:,.0f} samples/s", "", f"{per_core:,.0f} samples/s per core")


def wall_overhead(bench: Bench) -> Iterator[Figure]:
    """The workload times itself, and does nothing but switch."""
    trips = 100_000
    output = bench.directory / "recorded.data"
    work: Command = [program(bench, "waits.c"), "pingpong", trips]
    modes: dict[str, list[str]] = {"auto": [], "fp": ["--call-graph", "fp"],
                                   "auto --wakers": ["--wakers"], "fp --wakers": ["--call-graph", "fp", "--wakers"]}

    def us_per_switch(*recorder: object) -> float:
        times = dict(line.split() for line in output_of(*recorder, *work).splitlines())
        return int(times["ping.life"]) / 1000 / (2 * trips)

    def recorded(flags: list[str]) -> tuple[float, ...]:
        switch_us = us_per_switch(bench.prof, "record", "--wall", *flags, "-o", output, "--")
        wall = json.loads(output_of(bench.prof, "report", "--json", "-s", "state", "-i", output))["events"][0]["wall"]
        return switch_us, output.stat().st_size / (2 * trips), 100 * wall["states_ns"]["unknown"] / wall["total_ns"]

    rounds = [(us_per_switch(), [recorded(flags) for flags in modes.values()]) for _ in range(bench.runs)]
    alone_us = statistics.median(alone for alone, _ in rounds)
    for index, mode in enumerate(modes):
        switch_us, size, unknown = (statistics.median(column) for column in zip(*(runs[index] for _, runs in rounds)))
        yield Figure(f"a switch of a pipe ping-pong under `--wall`, `{mode}`", f"{switch_us:.2f} us",
                     f"unrecorded {alone_us:.2f} us",
                     f"+{switch_us - alone_us:.2f} us, {size:.0f} bytes, {unknown:.1f}% unknown")
