"""Runs commands in turn and takes their times and memory, with nothing kept from one run to the next."""
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, NamedTuple, Optional, Sequence

Command = Sequence[object]


class Disagreement(Exception):
    """The answers differ, so their times mean nothing."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the process's own threads, without its children
    peak_mb: float


class Figure(NamedTuple):
    work: str
    ours: str
    theirs: str
    result: str
    goal: str = ""
    met: bool = True


@dataclass
class Bench:
    prof: Path
    directory: Path
    runs: int


def require(agreed: bool, what: str) -> None:
    if not agreed:
        raise Disagreement(what)


def run(command: Command, output: Optional[Path] = None) -> Cost:
    """Each run has an empty home, and so no build-id cache."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as errors, \
            open(output or os.devnull, "wb") as out:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "LC_ALL": "C"}
        # A child's peak starts from its parent's.
        Path("/proc/self/clear_refs").write_text("5")
        started = time.perf_counter()
        pid = os.posix_spawnp(words[0], words, environment, file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, out.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2)])
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - started
        cpu_seconds = time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives
        _, status, usage = os.wait4(pid, 0)
        if status != 0:
            errors.seek(0)
            raise SystemExit(f"{shlex.join(words)} failed:\n{errors.read().decode(errors='replace')}")
    return Cost(seconds, cpu_seconds, usage.ru_maxrss / 1024)


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, text=True, errors="replace").stdout


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*costs)))


def race(runs: int, *commands: Command) -> list[Cost]:
    """The commands take turns, so that a drift in the machine's speed falls on all alike."""
    rounds = [[run(command) for command in commands] for _ in range(runs)]
    return [median(costs) for costs in zip(*rounds)]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def speedup(work: str, ours: float, theirs: float, least: float, peer: str = "perf") -> Figure:
    return Figure(work, duration(ours), f"{peer} {duration(theirs)}", f"{theirs / ours:.1f}x", f"{least:g}x or more",
                  theirs / ours >= least)


def fraction(work: str, ours: float, theirs: float, unit: str, most: float, peer: str = "perf") -> Figure:
    return Figure(work, f"{ours:.4g} {unit}", f"{peer} {theirs:.4g} {unit}", f"{ours / theirs:.2f}",
                  f"{most:.2f} or less", ours / theirs <= most)
