"""What timing a call costs the target, beside bpftrace."""
import re
import shutil
from typing import Iterator

from inputs import program
from measure import Bench, Command, Figure, fraction, output_of, require

CALLS = 50_000
START = "{ @start[tid] = nsecs; }"
END = "/@start[tid]/ { @ns = hist(nsecs - @start[tid]); @calls = count(); delete(@start[tid]); }"
WORKS = {"framed": "a function that starts with `push` and calls nothing",
         "plain": "a function that starts with `mov` and calls nothing",
         "calling": "a function that starts with `push` and calls through a pointer",
         "getppid": "a system call"}


def figure_in(pattern: str, text: str) -> int:
    match = re.search(pattern, text, re.M)
    require(match is not None, f"no '{pattern}' in: {text}")
    return int(match[1].replace(",", "")) if match else 0


def call_cost(bench: Bench) -> Iterator[Figure]:
    if not shutil.which("bpftrace"):
        raise SystemExit("the latency case needs bpftrace")
    path = program(bench, "repeated_calls.c")
    for name, work in WORKS.items():
        if name == "getppid":
            flag = f"--syscalls={name}"
            script = f"t:syscalls:sys_enter_{name} /pid == cpid/ {START} t:syscalls:sys_exit_{name} {END}"
        else:
            flag = f"--function={name}"
            script = f"uprobe:{path}:{name} {START} uretprobe:{path}:{name} {END}"
        commands: list[Command] = [[path, name, CALLS],
                                   [bench.prof, "latency", "--max-overhead", 100, flag, "--", path, name, CALLS],
                                   ["bpftrace", "-e", script, "-c", f"{path} {name} {CALLS}"]]
        columns = list(zip(*([output_of(*command) for command in commands] for _ in range(bench.runs))))
        calls = {figure_in(rf"^{name}: ([\d,]+) calls", text) for text in columns[1]}
        calls |= {figure_in(r"^@calls: (\d+)", text) for text in columns[2]}
        require(calls == {CALLS}, f"{CALLS} calls of {name} were counted as {calls}")
        alone, ours, theirs = (min(figure_in(r"each: (\d+)", text) for text in column) for column in columns)
        # bpftrace's return probe would kill the target if that call threw, and the safe way has a single step more.
        most = 2.5 if name == "calling" else 1.5
        yield fraction(f"timing {work}", (ours - alone) / 1000, (theirs - alone) / 1000, "us", most, "bpftrace")
