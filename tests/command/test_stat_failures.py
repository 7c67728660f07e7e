"""A failure of prof's own leaves the command running."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROF, prof, wait_until

UNTIL_TOLD = ["sh", "-c", "read line; touch finished"]


def open_events(pid):
    return [fd for fd in Path(f"/proc/{pid}/fd").iterdir() if "perf_event" in os.path.realpath(fd)]


def start_failing(spawn, *arguments, **options):
    """Starts prof, and waits until it has told of its failure."""
    with open("err", "w") as err:
        process = spawn(PROF, *arguments, stdin=subprocess.PIPE, stderr=err, **options)
    wait_until(lambda: "nothing more is measured" in Path("err").read_text())
    return process


@pytest.mark.parametrize("output, cause", [("disk", "no space left"), ("pipe", "broken pipe")])
def test_the_command_runs_to_its_end_unmeasured(spawn, output, cause):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, open("/dev/full", "w") as full:
        process = start_failing(spawn, "stat", "-I", 5, "--log-fd", 1, *UNTIL_TOLD,
                                stdout=full if output == "disk" else closed)
    assert cause in Path("err").read_text().lower()
    wait_until(lambda: open_events(process.pid) == [])
    assert process.poll() is None
    process.stdin.close()
    assert process.wait(30) == 1 and Path("finished").exists()


def test_a_signal_still_reaches_the_command(spawn):
    script = "trap 'touch told; exit' TERM; touch ready; while :; do sleep 0.01; done"
    process = start_failing(spawn, "stat", "-I", 5, "-o", "/dev/full", "sh", "-c", script)
    wait_until(Path("ready").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 1 and Path("told").exists()


@pytest.mark.parametrize("limit", [("--duration", "0.1"), ("--interval-count", 20)])
def test_a_limit_still_ends_the_run(limit):
    assert "no space" in prof("stat", "-I", 5, *limit, "-o", "/dev/full", "sleep", 1000, status=1).stderr.lower()


def test_a_command_that_steers_prof_is_still_answered(spawn):
    os.mkfifo("control")
    os.mkfifo("ack")
    script = "read line; echo disable >control; head -c 4 ack >answer"
    process = start_failing(spawn, "stat", "-I", 5, "-o", "/dev/full", "--control", "fifo:control,ack", "sh", "-c",
                            script)
    process.stdin.close()
    assert process.wait(30) == 1 and Path("answer").read_text() == "ack\n"
