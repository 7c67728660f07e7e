"""Measures an armed flight recorder: its cost on busy CPUs and for many mappings, then its growth under churn of
processes and of generated code. Run it as root.

Usage: bench_flight.py PROF SOAK_SECONDS
"""
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

WORKLOADS = Path(__file__).resolve().parents[1] / "tests" / "workloads"
SPLIT = WORKLOADS / "split.c"
ARMED_SECONDS = 30
MOST_CPU_PERCENT = 0.5
MOST_MB = 64
MAPPINGS = 40_000
MAPPED: dict[str, list[str]] = {"anonymous": [], "file": ["split"]}
MOST_SECONDS_FOR_MAPPINGS = 1
# 2,000 pieces of generated code a second, each at a new address.
JIT_CHURN = ("./mappings", "100000000", "2000", "100")
# Each turn runs a binary that has never been seen, in a mount namespace of its own, and a few known ones.
CHURN = """i=0; while :; do i=$((i + 1)); { cat unique; echo $i; } >new$i; chmod +x new$i
           unshare -m ./new$i 0.002; rm new$i; echo $i >turns.new; mv turns.new turns; sleep 0.05; done"""


class Usage(NamedTuple):
    cpu_seconds: float
    resident_mb: float
    descriptors: int


def usage_of(pid: int) -> Usage:
    process = Path(f"/proc/{pid}")
    cpu_ns = sum(int((task / "schedstat").read_text().split()[0]) for task in (process / "task").iterdir())
    resident_pages = int((process / "statm").read_text().split()[1])
    return Usage(cpu_ns / 1e9, resident_pages * os.sysconf("SC_PAGESIZE") / 2**20, len(os.listdir(process / "fd")))


@contextmanager
def running(*command: str) -> Iterator["subprocess.Popen[str]"]:
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(recorder: "subprocess.Popen[str]", pattern: str) -> None:
    assert recorder.stderr is not None
    if not any(re.search(pattern, line) for line in recorder.stderr):
        sys.exit(f"the recorder ended without saying '{pattern}'")


def measure_armed(recorder: "subprocess.Popen[str]") -> bool:
    with running("sh", "-c", f"for cpu in $(seq {os.cpu_count()}); do ./split 1000 & done; wait"):
        time.sleep(2)
        start = usage_of(recorder.pid)
        time.sleep(ARMED_SECONDS)
        end = usage_of(recorder.pid)
    percent = 100 * (end.cpu_seconds - start.cpu_seconds) / ARMED_SECONDS
    print(f"armed at 99 Hz, {os.cpu_count()} busy CPUs: {percent:.2f}% of one core, {end.resident_mb:.1f} MB")
    return percent < MOST_CPU_PERCENT and end.resident_mb < MOST_MB


def measure_mappings(*command: str) -> bool:
    """`command` is prof, up to its workload. The time covers two sweeps of its model of the processes."""
    held = True
    for kind, file in MAPPED.items():
        workload = ["./mappings", str(MAPPINGS), "20000", str(MAPPINGS), *file]
        with running("sh", "-c", 'exec "$@" >/dev/null', "sh", *command, "--", *workload) as process:
            time.sleep(11)
            usage = usage_of(process.pid)
        print(f"{MAPPINGS:,} {kind} mappings: {usage.cpu_seconds:.2f} s of CPU, {usage.resident_mb:.1f} MB")
        held &= usage.cpu_seconds < MOST_SECONDS_FOR_MAPPINGS * (2 if file else 1)
    return held


def is_flat(pid: int, seconds: int, after_each_tenth: Callable[[], None]) -> bool:
    readings = []
    print("seconds  turns  resident MB  descriptors  CPU %")
    for tenth in range(1, 11):
        before = usage_of(pid)
        time.sleep(seconds / 10)
        readings.append(usage_of(pid))
        now = readings[-1]
        print(f"{tenth * seconds // 10:7}  {int(Path('turns').read_text()):5}  {now.resident_mb:11.1f}  "
              f"{now.descriptors:11}  {1000 * (now.cpu_seconds - before.cpu_seconds) / seconds:5.2f}", flush=True)
        after_each_tenth()
    return have_stayed_flat(readings)


def have_stayed_flat(readings: list[Usage]) -> bool:
    # Both rise and fall with each sweep, so peaks are compared.
    early, late = readings[:5], readings[5:]
    return (max(usage.resident_mb for usage in late) < 1.15 * max(usage.resident_mb for usage in early)
            and max(usage.descriptors for usage in late) < 1.5 * max(usage.descriptors for usage in early))


def soak(recorder: "subprocess.Popen[str]", seconds: int) -> bool:
    def capture() -> None:
        recorder.send_signal(signal.SIGUSR2)
        wait_for(recorder, "wrote")

    with running("sh", "-c", CHURN), running(*JIT_CHURN):
        return is_flat(recorder.pid, seconds, capture)


@contextmanager
def among_workloads() -> Iterator[None]:
    """Moves to a temporary directory that has `split`, `mappings`, and the `unique` that CHURN copies."""
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        subprocess.run(["cc", "-O2", "-g", str(SPLIT), "-o", "split"], check=True)
        subprocess.run(["cc", "-O2", "-Wl,--build-id=none", str(SPLIT), "-o", "unique"], check=True)
        subprocess.run(["cc", "-O2", str(WORKLOADS / "mappings.c"), "-o", "mappings"], check=True)
        yield


def main() -> None:
    prof, seconds = os.path.abspath(sys.argv[1]), int(sys.argv[2])
    with among_workloads():
        with running(prof, "record", "-a", "-F", "99", "--trigger", "kmem_activity", "--trigger", "signal",
                     "--cooldown", "1", "--keep", "1") as recorder:
            wait_for(recorder, "armed")
            results = {"cost": measure_armed(recorder), "flatness": soak(recorder, seconds)}
        results["mappings"] = measure_mappings(prof, "record", "--trigger", "signal")
    missed = [name for name, held in results.items() if not held]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
