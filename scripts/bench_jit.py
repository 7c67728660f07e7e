"""Measures the growth of prof record while Java and Node make, compile and drop functions without end. Each has a
recorder of its own, and both run at once.

Usage: bench_jit.py PROF SOAK_SECONDS
"""
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bench_flight import WORKLOADS, Usage, have_stayed_flat, running, usage_of

PROGRAMS = {"java": ["java", "-XX:-UsePerfData", "-Xbatch", "-Xmx64m", "Churn"],
            "node": ["node", str(WORKLOADS / "node" / "churn.js")]}
# Until the first functions that no sample needs any more have been forgotten.
SETTLING_SECONDS = 45


def turns_of(name: str) -> int:
    return int(["0", *Path(f"{name}.turns").read_text().split()][-1])


def soak(recorders: dict[str, int], seconds: int) -> list[str]:
    """Gives the names of those that grew."""
    readings: dict[str, list[Usage]] = {name: [] for name in recorders}
    print("seconds  program      turns  resident MB  descriptors  CPU %")
    for tenth in range(1, 11):
        before = {name: usage_of(pid) for name, pid in recorders.items()}
        time.sleep(seconds / 10)
        for name, pid in recorders.items():
            now = usage_of(pid)
            readings[name].append(now)
            print(f"{tenth * seconds // 10:7}  {name:7}  {turns_of(name):9}  {now.resident_mb:11.1f}  "
                  f"{now.descriptors:11}  {1000 * (now.cpu_seconds - before[name].cpu_seconds) / seconds:5.2f}",
                  flush=True)
    return [name for name in recorders if not have_stayed_flat(readings[name])]


def main() -> None:
    prof, seconds = os.path.abspath(sys.argv[1]), int(sys.argv[2])
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        os.chdir(directory)
        subprocess.run(["javac", "-d", ".", str(WORKLOADS / "java" / "Churn.java")], check=True)
        recorders = {}
        for name, command in PROGRAMS.items():
            program = stack.enter_context(running("sh", "-c", f'exec "$@" >{name}.turns', "sh", *command))
            recorders[name] = stack.enter_context(
                running(prof, "record", "-F", "999", "-p", str(program.pid), "-o", f"{name}.data"))
        time.sleep(SETTLING_SECONDS)
        grown = soak({name: recorder.pid for name, recorder in recorders.items()}, seconds)
        for name, recorder in recorders.items():
            os.kill(recorder.pid, signal.SIGINT)
            os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
            report = subprocess.check_output([prof, "report", "-g", "none", "-i", f"{name}.data"], text=True)
            print(name, report.splitlines()[0])
            if not re.search(r"[tT]urn\d", report):
                sys.exit(f"the generated functions are not in the recording of {name}")
    sys.exit(f"grew: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
