#!/usr/bin/env python3
"""Measures how often prof diff marks real recordings: of unchanged programs, and with one function tripled."""
import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
TRIPLED = "work_3"
# It depends on caches and page faults, so its runs vary more than a loop's.
PYTHON_WORK = "import json; sorted(json.loads(json.dumps({str(n): [n] for n in range(300000)})))"


def record_runs(prof: str, directory: Path, runs: int, rounds: int) -> dict[str, list[str]]:
    """Each program's recordings. The programs take turns."""
    commands = {"python": [sys.executable, "-c", PYTHON_WORK]}
    for name, slow in (("plain", 1), ("tripled", 3)):
        subprocess.run(["gcc", "-O2", "-g", f"-DSLOW={slow}", REPOSITORY / "tests/workloads/fixed_work.c",
                        "-o", directory / name], check=True)
        commands[name] = [str(directory / name), str(rounds)]
    files: dict[str, list[str]] = {name: [] for name in commands}
    for run in range(runs):
        for name, command in commands.items():
            files[name].append(str(directory / f"{name}-{run}.data"))
            subprocess.run([prof, "record", "-o", files[name][-1], *command], check=True, capture_output=True)
    return files


def marked(prof: str, old: list[str], new: list[str]) -> tuple[set[str], bool]:
    """The functions whose self cost is marked, and whether anything at all is."""
    output = subprocess.run([prof, "diff", "--json", "--old", *old, "--new", *new], check=True, capture_output=True)
    result = json.loads(output.stdout)
    own = {row["sym"] for row in result["functions"] if row["self"]["verdict"] != "same"}
    others = [result["whole"], *(row["total"] for row in result["functions"])]
    return own, bool(own) or any(change["verdict"] != "same" for change in others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prof", default=str(REPOSITORY / "build/prof"))
    parser.add_argument("--runs", type=int, default=30, help="recordings of each program; at least 10")
    parser.add_argument("--rounds", type=int, default=400, help="of the workload")
    parser.add_argument("--comparisons", type=int, default=200, help="random draws for each row")
    arguments = parser.parse_args()
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as directory:
        files = record_runs(arguments.prof, Path(directory), arguments.runs, arguments.rounds)
        print("| Runs a side | Unchanged loops | Unchanged Python | Tripled function | Another function too |")
        print("| --- | --- | --- | --- | --- |")
        for size in (1, 2, 3, 5):
            counts = [0, 0, 0, 0]
            for _ in range(arguments.comparisons):
                for column, name in enumerate(("plain", "python")):
                    alike = rng.sample(files[name], 2 * size)
                    counts[column] += marked(arguments.prof, alike[:size], alike[size:])[1]
                own = marked(arguments.prof, rng.sample(files["plain"], size), rng.sample(files["tripled"], size))[0]
                counts[2] += TRIPLED in own
                counts[3] += bool(own - {TRIPLED})
            print(f"| {size} |", *(f"{count / arguments.comparisons:.1%} |" for count in counts), flush=True)


if __name__ == "__main__":
    main()
