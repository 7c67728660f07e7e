"""A file, a flight recorder's capture and top's window give the same account of what a run lacks."""
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROF, freeze, needs_root, prof, run

pytestmark = needs_root
FLIGHT = ["record", "--trigger", "signal", "--before", 60, "--after", 60, "--history", "4M", "-F", 999]
KINDS = {"file": ["record"], "flight": FLIGHT, "top": ["top", "-g", "-d", "5m"]}
# The capture is then written as the run ends. The other kinds ignore the signal, as they inherit that.
FIRE = "kill -USR2 $PPID"


def start(spawn, *arguments):
    return spawn(PROF, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                 preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN))


def read_until(process, word):
    assert any(word in line for line in process.stdout)


@pytest.mark.parametrize("kind", ["flight", "top"])
def test_samples_that_other_tasks_lost_are_not_the_targets(build, spawn, kind):
    busy = build("busy.c")
    script = f"{busy} spin 100; kill -STOP $PPID; echo stopped; read go; kill -CONT $PPID; {busy} spin 100; {FIRE}"
    recorder = start(spawn, *KINDS[kind], "-e", "cpu-clock", "-m", 32, "sh", "-c", script)
    read_until(recorder, "stopped")
    freeze(recorder)
    run(busy, "spin", 1000)
    said = recorder.communicate("\n")[0]
    if kind == "flight":
        (path,) = Path().glob("perf.data.*")
        events = prof("script", "-i", path, "--show-lost-events").stdout
        assert sum(map(int, re.findall(r"LOST lost (\d+)", events))) > 500
        said = prof("report", "-i", path).stdout
    lost = re.search(r"# Quality: .*, ([\d,]+|none) lost", said)[1].replace(",", "").replace("none", "0")
    # Time that a hypervisor takes is sampled too, and the target's CPU time may then not account for its samples.
    assert int(lost) < 300 or "some may have been of tasks outside the target" in said


@pytest.mark.parametrize("kind", KINDS)
def test_a_removed_cgroup_is_told_of_once(spawn, cgroups, kind):
    name = cgroups.make("brief")
    recorder = start(spawn, *KINDS[kind], "-e", "cpu-clock", "-a", "-G", name, "sh", "-c",
                     f"rmdir {cgroups.root / name}; {FIRE}")
    assert recorder.communicate()[0].count(f"cgroup '{name}' was removed") == 1 and recorder.returncode == 0
