"""How much of the stack the default mode copies, and that none of it is stored."""
import os
import shutil
import signal
import subprocess
from itertools import groupby
from pathlib import Path

import pytest

import format_reader
from harness import PROF, prof, report, wait_until

SAMPLE = 9


def counters_in_turn():
    """The ids of the samples so far, with how many in a row had each."""
    ids = [body[:8] for block in format_reader.blocks(Path("perf.data").read_bytes())
           for kind, _, body in format_reader.records(block.records) if kind == SAMPLE]
    return [(key, len(list(run))) for key, run in groupby(ids)]


def test_the_copy_shrinks_for_frame_pointers_and_grows_when_they_go(build, spawn):
    cpu = min(os.sched_getaffinity(0))
    recorder = spawn(PROF, "record", "-e", "cpu-clock", "setpriv", "--pdeathsig", "KILL", build("two_phases.c"),
                     stdout=subprocess.PIPE, bufsize=0, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    pid = int(recorder.stdout.readline())
    wait_until(Path("perf.data").exists)
    # Each phase lasts until prof has been seen to answer it.
    for turn in (1, 2):
        wait_until(lambda: any(count > 200 for _, count in counters_in_turn()[turn:]))
        if turn == 1:
            shallow = sum(count for _, count in counters_in_turn())
        os.kill(pid, signal.SIGUSR1)
    cpu_ms = int(recorder.communicate(timeout=60)[0])

    (large, before), (small, during), (again, after) = counters_in_turn()
    assert large == again != small and before >= 500
    assert before + during + after + report()["lost"] == pytest.approx(cpu_ms, rel=0.1)
    # Only the small copies of the deep stack are cut.
    rows = report("--children", "--sort", "sym")["events"][0]["rows"]
    assert next(row["children_samples"] for row in rows if row["sym"] == "main") > 0.97 * (shallow + after)


@pytest.mark.parametrize("flags, stored", [([], False), (["--call-graph", "dwarf", "-g"], False),
                                           (["--keep-stacks"], True)])
def test_stack_memory_reaches_the_file_only_when_asked(build, flags, stored):
    # A larger environment could push the secret out of the copy.
    environment = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    # So could the random gap below it, as the kernel's copy ends at a page that was never touched.
    prof("record", "--no-compress", *flags, shutil.which("setarch"), "-R", build("split.c"), 0.1,
         env={"SECRET": "only-on-the-stack", **environment})
    assert (b"only-on-the-stack" in Path("perf.data").read_bytes()) == stored
    assert "--heavy" in prof("report").stdout
