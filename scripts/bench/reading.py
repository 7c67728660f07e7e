"""report and script beside stock perf and samply, on perf's recordings; and report on prof's own."""
import gzip
import json
import os
import re
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import zip_longest
from pathlib import Path
from typing import Iterator, NamedTuple

from inputs import by_perf, by_prof, program
from measure import Bench, Command, Figure, fraction, output_of, race, require, run, speedup

REPORT = ["report", "--stdio", "--no-children", "--no-inline", "-g", "fractal,0.5,callee", "--percent-limit", "0"]
ROW = re.compile(rb" *(?:([\d.]+)% +)?([\d.]+)% +(\S+) +(\S+) +\[.\] (.*)")
# Each tool rounds to hundredths, and a sample in a PLT stub or in padding may go to either neighbour.
SHARE_TOLERANCE = 0.05
# perf cuts a few stacks that prof unwinds to the root, which lowers the totals of their outer frames.
UNWINDING_TOLERANCE = 0.25


class Row(NamedTuple):
    total: float
    share: float
    binary: bytes
    symbol: bytes


def rows_of(report: Path) -> list[Row]:
    with open(report, "rb") as lines:
        found = (ROW.match(line) for line in lines if b"] " in line)
        return [Row(float(row[1] or row[2]), float(row[2]), row[4], row[5].strip()) for row in found if row]


def samples_in(bench: Bench, recording: Path) -> int:
    return int(json.loads(output_of(bench.prof, "report", "--stats", "--json", "-i", recording))["samples"])


def compare_reports(bench: Bench, ours: Command, theirs: Command, tolerance: float = SHARE_TOLERANCE) -> None:
    """perf's ten heaviest named rows must each be among ours, with the same share. perf leaves parameters out."""
    answer = bench.directory / "answer"
    run(ours, answer)
    our_rows = rows_of(answer)
    run(theirs, answer)
    named = [row for row in rows_of(answer) if not row.symbol.startswith(b"0x") and row.binary != b"[unknown]"]
    answer.unlink()
    require(bool(named), "perf's report has no rows")
    for row in named[:10]:
        # The C library's functions have several names each.
        name = b"" if row.binary.startswith(b"libc.so") else re.split(rb"[<( ]", row.symbol)[0]
        require(any(other.binary == row.binary and name in other.symbol
                    and abs(other.total - row.total) <= tolerance for other in our_rows),
                f"perf gives {row.symbol.decode()} {row.total}%, and prof does not")


def samples_imported(profile: Path) -> int:
    with gzip.open(profile) as text:
        return sum(int(thread["samples"]["length"]) for thread in json.load(text)["threads"])


def report_on(bench: Bench, name: str, least: float) -> Iterator[Figure]:
    recording = by_perf(bench, name)
    commands: list[Command] = [[bench.prof, *REPORT, "--full-names", "-i", recording],
                               ["perf", *REPORT, "-i", recording]]
    compare_reports(bench, commands[0], commands[1])
    imported = bench.directory / "samply.json.gz"
    if name not in ("service-fp", "forks-fp") and shutil.which("samply"):
        commands.append(["samply", "import", "-s", "-o", imported, recording])
    ours, perf, *samply = race(bench.runs * (1 if name == "service-fp" else 3), *commands)
    yield speedup(f"`report`, {name}", ours.seconds, perf.seconds, least)
    for cost in samply:
        # In another process, or this one's size would count in the peak of every later child.
        with ProcessPoolExecutor(1) as pool:
            count = pool.submit(samples_imported, imported).result()
        require(0.9 < count / samples_in(bench, recording) <= 1, f"samply imported {count} samples of {name}")
        yield speedup(f"`report`, {name}", ours.seconds, cost.seconds, 1, "samply")
    if name != "forks-fp":
        yield fraction(f"its peak memory, {name}", ours.peak_mb, perf.peak_mb, "MB", 1 / 3)


def report_with_inlines(bench: Bench) -> Iterator[Figure]:
    arguments = ["report", "--stdio", "--children", "--inline", "-i", by_perf(bench, "service-dwarf")]
    commands: list[Command] = [[bench.prof, *arguments], ["perf", *arguments]]
    compare_reports(bench, commands[0], commands[1], UNWINDING_TOLERANCE)
    ours, perf = race(bench.runs, *commands)
    yield speedup("`report --children --inline`, service-dwarf", ours.seconds, perf.seconds, 40)


def script(bench: Bench) -> Iterator[Figure]:
    arguments = ["script", "--no-inline", "-i", by_perf(bench, "service-fp")]
    commands: list[Command] = [[bench.prof, *arguments], ["perf", *arguments]]
    answers = [bench.directory / "ours", bench.directory / "theirs"]
    for command, answer in zip(commands, answers):
        run(command, answer)
    with open(answers[0], "rb") as our_lines, open(answers[1], "rb") as their_lines:
        same = Counter(a == b for a, b in zip_longest(our_lines, their_lines))
    for answer in answers:
        answer.unlink()
    require(same[False] < same[True] / 1000, f"{same[False]} lines of script differ from perf's")
    ours, perf = race(bench.runs, *commands)
    yield speedup("`script --no-inline`, service-fp", ours.seconds, perf.seconds, 8)


def own_recording(bench: Bench) -> Iterator[Figure]:
    compressed = by_prof(bench, "million", "-F", 20000, "--call-graph", "fp", "--", program(bench, "service.cpp"),
                         3000000, 2)
    require(samples_in(bench, compressed) >= 1_000_000, "the recording has under a million samples")
    plain = bench.directory / "million-plain.data"
    plain.unlink(missing_ok=True)
    run([bench.prof, "export", "--format", "perf", "-i", compressed, "-o", plain])
    report = [bench.prof, *REPORT, "--full-names", "-i"]
    require(output_of(bench.prof, "report", "--json", "-i", compressed)
            == output_of(bench.prof, "report", "--json", "-i", plain), "the two forms give different reports")
    first, second = sorted(os.sched_getaffinity(0))[:2]
    on_two: Command = ["taskset", "-c", f"{first},{second}", *report]
    two_cores, one_core, on_plain = race(3 * bench.runs, [*on_two, compressed],
                                         ["taskset", "-c", first, *report, compressed], [*on_two, plain])
    yield speedup("`report`, prof's compressed million samples", two_cores.seconds, on_plain.seconds, 1, "plain")
    yield speedup("the same on two cores", two_cores.seconds, one_core.seconds, 1.6, "one core")
