"""What sampling costs the program that is measured, and the others on its machine."""
import os
import signal
import subprocess
import time
from typing import Iterator

from inputs import program
from measure import Bench, Command, Figure, output_of, require

ONE_CPU: Command = ["taskset", "-c", min(os.sched_getaffinity(0))]


def least_cpu_us(bench: Bench, work: Command, recorders: list[Command]) -> list[int]:
    """The workload reports its own CPU time. Whatever else disturbs a run only adds to that."""
    rounds = [[int(output_of(*recorder, *work)) for recorder in recorders] for _ in range(3 * bench.runs)]
    return [min(column) for column in zip(*rounds)]


def target_cost(bench: Bench) -> Iterator[Figure]:
    busy = program(bench, "busy.c")
    tail: Command = ["-q", "-o", bench.directory / "recorded.data", "--"]
    recorders: list[Command] = [[], [bench.prof, "record", *tail], [bench.prof, "record", "--per-task", *tail],
                                ["perf", "record", "-g", "-F", 999, *tail]]
    works: list[tuple[str, Command, float]] = [
        ("two processes that pass a byte to and fro", [*ONE_CPU, busy, "talk", 100_000], 1.15),
        ("starting threads", [busy, "starts", 10_000, 0], 1.4)]
    for name, work, most in works:
        alone, ours, per_task, perf = least_cpu_us(bench, work, recorders)
        yield Figure(f"CPU time of {name}, recorded against not", f"{ours / alone:.2f}x", f"perf {perf / alone:.2f}x",
                     f"`--per-task` {per_task / alone:.2f}x", f"{most}x or less", ours / alone <= most)
        told = subprocess.run([str(word) for word in [*recorders[2][:3], *tail[1:], *work]], capture_output=True,
                              text=True)
        require(per_task < 1.5 * alone or "sampling each task took" in told.stderr, f"--per-task did not warn: {name}")


def neighbour_cost(bench: Bench) -> Iterator[Figure]:
    """A program that spins on the clock sees every interrupt as a gap."""
    def gaps_per_second_us() -> int:
        return min(int(output_of(*ONE_CPU, program(bench, "busy.c"), "gaps", 1000)) for _ in range(bench.runs))

    alone = gaps_per_second_us()
    command: Command = [bench.prof, "record", "-q", "-o", bench.directory / "recorded.data", "--", "sleep", 600]
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL) as recorder:
        time.sleep(0.5)
        share = (gaps_per_second_us() - alone) / 1e4
        recorder.send_signal(signal.SIGINT)
    yield Figure("time taken from a busy program outside the target", f"{share:.2f}%", "", "", "under 1%", share < 1)


def page_fault_cost(bench: Bench) -> Iterator[Figure]:
    record: Command = [bench.prof, "record", "-q", "-o", bench.directory / "recorded.data", "-e", "page-faults"]
    alone, ours, every = least_cpu_us(bench, [program(bench, "busy.c"), "faults", 5000],
                                      [[], record, [*record, "-c", 1]])
    yield Figure("CPU time of a program that only takes page faults, under `-e page-faults`", f"{ours / alone:.2f}x",
                 f"`-c 1` {every / alone:.2f}x", "", "1.25x or less", ours / alone <= 1.25)
