"""Measures `prof agent` on a machine kept busy with a mix of languages and short processes: its CPU time, memory and
files, whether it grows, and how much it slows a program. Run it as root, with nothing else running.

Usage: bench_agent.py PROF SOAK_SECONDS
"""
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

from bench_flight import CHURN, WORKLOADS, among_workloads, is_flat, running, usage_of

CPUS = os.cpu_count() or 1
MOST_CPU_PERCENT = 0.5  # of the machine
MOST_MB = 100
MOST_MB_A_DAY = 100 * CPUS
MOST_SLOWDOWN_PERCENT = 1
WARM_UP_SECONDS = 10
PYTHON_WORK = """import ast, inspect, json, re
source = inspect.getsource(inspect)
while True:
    json.dumps(re.findall(r"id='(.*?)'", ast.dump(ast.parse(source))), indent=1)"""


def busy_commands() -> list[list[str]]:
    commands = [["./split", "1e9"], [sys.executable, "-c", PYTHON_WORK]]
    if shutil.which("node"):
        commands.append(["node", str(WORKLOADS / "node" / "churn.js")])
    if shutil.which("javac"):
        subprocess.run(["javac", "-d", ".", str(WORKLOADS / "java" / "Churn.java")], check=True)
        commands.append(["java", "Churn"])
    if shutil.which("go"):
        subprocess.run(["go", "build", "-buildvcs=false", "-o", os.path.abspath("service"), "./service"],
                       cwd=WORKLOADS / "go", check=True)
        commands.append(["./service", "1000000"])
    print("busy with", ", ".join(Path(command[0]).name for command in commands), "and short processes", flush=True)
    return commands + [commands[0]] * (CPUS - len(commands)) + [["sh", "-c", CHURN]]


@contextmanager
def agent_running(prof: str, folder: str) -> Iterator["subprocess.Popen[str]"]:
    with running(prof, "agent", "--dir", folder) as agent:
        while not list(Path(folder).glob("prof-*")):
            if agent.poll() is not None:
                sys.exit(f"the agent did not start: {agent.communicate()[1]}")
            time.sleep(0.05)
        yield agent


def measure_busy(prof: str, seconds: int) -> dict[str, bool]:
    with ExitStack() as stack:
        for command in busy_commands():
            stack.enter_context(running("sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", *command))
        agent = stack.enter_context(agent_running(prof, "history"))
        began = time.monotonic()
        time.sleep(WARM_UP_SECONDS)
        start = usage_of(agent.pid)
        flat = is_flat(agent.pid, seconds, lambda: None)
        percent = 100 * (usage_of(agent.pid).cpu_seconds - start.cpu_seconds) / seconds / CPUS
        status = Path(f"/proc/{agent.pid}/status").read_text()
        peak_mb = int(status.split("VmHWM:")[1].split()[0]) / 1024
        days = (time.monotonic() - began) / 86400
        agent.send_signal(signal.SIGTERM)
        print(agent.communicate()[1], end="")
    mb_a_day = sum(path.stat().st_size for path in Path("history").glob("prof-*")) / 2**20 / days
    print(f"{percent:.2f}% of {CPUS} CPUs, at most {peak_mb:.1f} MB of memory, {mb_a_day:.0f} MB a day")
    return {"CPU": percent < MOST_CPU_PERCENT, "memory": peak_mb < MOST_MB, "flatness": flat,
            "size": mb_a_day < MOST_MB_A_DAY}


def time_fixed_work() -> float:
    began = time.monotonic()
    for process in [subprocess.Popen(["./fixed_work", "300"]) for _ in range(CPUS)]:
        process.wait()
    return time.monotonic() - began


def measure_slowdown(prof: str, pairs: int) -> bool:
    """Runs with and without the agent take turns, so that a drift in the machine's speed hits both."""
    subprocess.run(["cc", "-O2", str(WORKLOADS / "fixed_work.c"), "-o", "fixed_work"], check=True)
    percents = []
    for pair in range(pairs):
        time.sleep(1)  # the last agent's events and programs are freed after it has gone
        alone = time_fixed_work()
        with agent_running(prof, f"pair{pair}"):
            time_fixed_work()
            time.sleep(3)  # for the agent to finish its first reading of files and names
            percents.append(100 * (time_fixed_work() / alone - 1))
    slowdown = statistics.median(percents)
    print(f"slow-down of work on every CPU: {slowdown:.2f}%, the median of {pairs} pairs "
          f"from {min(percents):.2f}% to {max(percents):.2f}%")
    return slowdown < MOST_SLOWDOWN_PERCENT


def main() -> None:
    prof, seconds = os.path.abspath(sys.argv[1]), int(sys.argv[2])
    with among_workloads():
        results = measure_busy(prof, seconds)
        results["slow-down"] = measure_slowdown(prof, min(max(seconds // 15, 3), 41))
    missed = [name for name, held in results.items() if not held]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
