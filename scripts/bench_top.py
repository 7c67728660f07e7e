"""Measures prof top on the whole machine: its cost on busy CPUs and for many mappings, then its growth under churn of
processes and of generated code. Run it as root.

Usage: bench_top.py PROF SOAK_SECONDS
"""
import os
import sys
import time
from pathlib import Path

from bench_flight import CHURN, JIT_CHURN, among_workloads, is_flat, measure_mappings, running, usage_of

BUSY_SECONDS = 10
# Until the window is full, and the names of programs that have gone begin to be dropped.
SETTLING_SECONDS = 45


def measure_busy(prof: str, *flags: str) -> None:
    with running("sh", "-c", f"for cpu in $(seq {os.cpu_count()}); do ./split 1000 & done; wait"), \
            running("sh", "-c", 'exec "$@" >tables', "sh", prof, "top", *flags) as top:
        time.sleep(4)
        start = usage_of(top.pid)
        time.sleep(BUSY_SECONDS)
        end = usage_of(top.pid)
    if "burn" not in Path("tables").read_text():
        sys.exit("the workload is not in the tables")
    print(f"{' '.join(['top', *flags])}, {os.cpu_count()} busy CPUs: "
          f"{100 * (end.cpu_seconds - start.cpu_seconds) / BUSY_SECONDS:.2f}% of one core, {end.resident_mb:.1f} MB")


def soak(prof: str, seconds: int) -> bool:
    with running("sh", "-c", CHURN), running(*JIT_CHURN), \
            running("sh", "-c", 'exec "$0" top -g >/dev/null', prof) as top:
        time.sleep(SETTLING_SECONDS)
        return is_flat(top.pid, seconds, lambda: None)


def main() -> None:
    prof, seconds = os.path.abspath(sys.argv[1]), int(sys.argv[2])
    with among_workloads():
        measure_busy(prof)
        measure_busy(prof, "-g")
        results = {"mappings": measure_mappings(prof, "top"), "flatness": soak(prof, seconds)}
    missed = [name for name, held in results.items() if not held]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
