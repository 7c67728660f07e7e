#!/usr/bin/env python3
"""Measures how often prof diff marks real recordings: of unchanged programs, and with one function tripled."""
import argparse
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
# These depend on caches and page faults, so their runs vary more than a loop's.
PYTHON_JSON = """
import json, random, sys
table = {str(random.random()): [random.random()] * 5 for _ in range(60000)}
for _ in range(3):
    for _ in range(int(sys.argv[1])):
        text = json.dumps(table)
    sorted(json.loads(text).items())
"""
PYTHON_WORDS = """
import collections, re
counts = collections.Counter()
for n in range(250000):
    counts.update(re.findall(r"\\w+", f"a{n % 999} b{n} c"))
"""
PERL_HASH = 'my %h; $h{$_ * 7919 % 1000003} .= "x" for 1..400000; my @keys = sort keys %h'
TRIPLED = "-tripled"


def build_commands(directory: Path) -> dict[str, list[str]]:
    """What follows 'prof record' for each program."""
    def build(source: str, name: str, *flags: str) -> str:
        subprocess.run(["gcc", "-O2", "-g", *flags, REPOSITORY / "tests/workloads" / source, "-o", directory / name],
                       check=True)
        return str(directory / name)

    phases = build("phases.c", "phases")
    return {
        "loops": [build("fixed_work.c", "plain"), "400"],
        "loops" + TRIPLED: [build("fixed_work.c", "tripled", "-DSLOW=3"), "400"],
        "phases": [phases, "1"],
        "phases" + TRIPLED: [phases, "3"],
        "json": [sys.executable, "-c", PYTHON_JSON, "1"],
        "json" + TRIPLED: [sys.executable, "-c", PYTHON_JSON, "3"],
        "json-8kHz": ["-F", "8000", sys.executable, "-c", PYTHON_JSON, "1"],
        "words": [sys.executable, "-c", PYTHON_WORDS],
        "perl": ["perl", "-e", PERL_HASH],
    }


def record_runs(prof: str, directory: Path, runs: int) -> dict[str, list[str]]:
    """Each program's recordings. The programs take turns, and only the recordings that are missing are made."""
    commands = build_commands(directory)
    files = {name: [str(directory / f"{name}-{run}.data") for run in range(runs)] for name in commands}
    for run in range(runs):
        for name, command in commands.items():
            if not Path(files[name][run]).exists():
                subprocess.run([prof, "record", "-o", files[name][run], *command], check=True, capture_output=True)
    return files


def compare(prof: str, old: list[str], new: list[str]) -> Any:
    output = subprocess.run([prof, "diff", "--json", "--old", *old, "--new", *new], check=True, capture_output=True)
    return json.loads(output.stdout)


def marks_anything(result: Any) -> bool:
    changes = [result["whole"], *(row[measure] for row in result["functions"] for measure in ("self", "total"))]
    return any(change["verdict"] != "same" for change in changes)


def finds_tripled(result: Any) -> bool:
    """Whether the function whose self cost rose most is marked, and at least half as high again."""
    change = max((row["self"] for row in result["functions"]), key=lambda change: float(change["change"]))
    return bool(change["verdict"] == "more" and change["new"] > 1.5 * change["old"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the recordings, for the next time")
    parser.add_argument("--prof", default=str(REPOSITORY / "build/prof"))
    parser.add_argument("--runs", type=int, default=30, help="recordings of each program")
    parser.add_argument("--sides", type=int, nargs="+", default=[1, 2, 3], help="recordings a side, for each column")
    parser.add_argument("--comparisons", type=int, default=200, help="random draws for each figure")
    arguments = parser.parse_args()
    if arguments.runs < 2 * max(arguments.sides):
        parser.error("--runs must be at least twice the largest of --sides")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    files = record_runs(arguments.prof, arguments.directory.resolve(), arguments.runs)
    rng = random.Random(1)

    def rate(name: str, size: int) -> float:
        count = 0
        for _ in range(arguments.comparisons):
            drawn = rng.sample(files[name.removesuffix(TRIPLED)], 2 * size)
            if name.endswith(TRIPLED):
                count += finds_tripled(compare(arguments.prof, drawn[:size], rng.sample(files[name], size)))
            else:
                count += marks_anything(compare(arguments.prof, drawn[:size], drawn[size:]))
        return float(count / arguments.comparisons)

    print("| Program |", *(f"{size} a side |" for size in arguments.sides))
    print("| --- |", *("--- |" for _ in arguments.sides))
    for name in sorted(files, key=lambda name: name.endswith(TRIPLED)):
        print(f"| {name} |", *(f"{rate(name, size):.0%} |" for size in arguments.sides), flush=True)


if __name__ == "__main__":
    main()
