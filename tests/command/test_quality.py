"""The quality summary and the marks on cut stacks, for workloads whose faults are known."""
import os
import re
import shutil

import pytest

from harness import needs_paranoid_2, needs_perf, needs_root, perf, prof, prof_as_user, report, run

RATE = ("-F", 2000)


def summary(*flags, runner=prof):
    return runner("report", *flags).stdout.split("\n#\n")[0].splitlines()


def shortfall(kind):
    # A sample or two from the program's start or exit may have a cause of their own.
    found = max((one for one in report()["quality"]["shortfalls"] if one["kind"] == kind),
                key=lambda one: one.get("samples", 0))
    assert f"# Warning: {found['message']}" in summary()
    return found


@needs_root
@pytest.mark.parametrize("flags", [[], ["--call-graph", "fp"]])
def test_a_clean_recording_gets_one_line(build, flags):
    prof("record", *RATE, *flags, build("split.c"), 0.5)
    [line] = summary()
    result = report()
    quality = result["quality"]
    assert quality["samples"] == result["events"][0]["samples"]
    assert line.startswith(f"# Quality: {quality['samples']:,} samples (margin") and "none lost" in line
    assert quality["whole_stacks"] > 0.97 and quality["named_samples"] > 0.97 and quality["shortfalls"] == []
    assert not flags or "frameless leaf" in line
    assert summary("--max-stack", 1) == [line]
    assert re.search(r"% burn;\[cut\]\n", prof("report", "--max-stack", 1, "-g", "folded").stdout)


def test_without_call_chains_no_stack_is_whole_or_cut(build):
    prof("record", *RATE, "--call-graph", "none", build("split.c"), 0.1)
    assert report()["quality"]["whole_stacks"] is None
    assert "no stacks recorded" in summary()[0] and "[cut]" not in prof("report").stdout


@needs_root
def test_a_chain_of_kernel_frames_alone_is_whole():
    prof("record", "-e", "context-switches", "-c", 1, "--kernel-callchains", "--",
         "sh", "-c", "for turn in 1 2 3 4 5 6 7 8; do sleep 0.01; done")
    assert report()["quality"]["whole_stacks"] > 0.9


def test_stripped(build):
    run("strip", "-o", "bare", build("split.c"))
    prof("record", *RATE, "./bare", 0.2)
    found = shortfall("unnamed_samples")
    assert (found["cause"], found["binary"]) == ("stripped", "bare") and "DEBUGINFOD_URLS" in found["remedy"]
    assert report()["quality"]["named_samples"] < 0.2
    assert sum("bare" in line for line in summary()) == 1


def test_too_few_samples(build):
    prof("record", "-F", 100, build("split.c"), 0.2)
    quality = report()["quality"]
    assert quality["too_few_samples"] and quality["margin_points"] > 10
    assert f"with {quality['samples']}, a share may be off by" in shortfall("too_few_samples")["message"]


@pytest.mark.parametrize("mode, flag, cause", [("fp", "-fno-omit-frame-pointer", "too_deep"),
                                               ("dwarf,4096", "-fomit-frame-pointer", "copy_too_short")])
def test_deep_recursion(build, mode, flag, cause):
    prof("record", *RATE, "--call-graph", mode, build("descent.c", flag), 2000, 0.2)
    found = shortfall("cut_stacks")
    assert (found["cause"], found["binary"]) == (cause, "descent") and "dwarf,65528" in found["remedy"]
    assert report()["quality"]["whole_stacks"] < 0.1
    assert "descend;[cut]\n" in prof("report", "-g", "folded").stdout
    assert "% [cut];descend;" in prof("report", "-g", "folded,caller").stdout
    assert "[cut]" in prof("report", "--children").stdout


def test_a_walk_through_code_without_frame_pointers(build):
    prof("record", *RATE, "--call-graph", "fp", build("split.c", "-fomit-frame-pointer"), 0.2)
    found = shortfall("cut_stacks")
    assert (found["cause"], found["binary"]) == ("no_frame_pointer", "split")
    assert report()["quality"]["cut_stacks"] > 0.9


@needs_paranoid_2
def test_an_ordinary_user_is_told_once_of_the_hidden_kernel(build):
    prof_as_user("record", *RATE, build("split.c"), 0.3)
    # An ordinary user's small rings can overflow on a busy machine.
    [warning] = [line for line in summary(runner=prof_as_user) if "Warning" in line and " lost" not in line]
    assert "kernel time was hidden" in warning and "perf_event_paranoid" in shortfall("kernel_hidden")["remedy"]


@needs_perf
def test_a_missing_file(build):
    shutil.copy(build("split.c"), "gone")
    perf("record", "-o", "perf.data", "-N", "-e", "cpu-clock", *RATE, "-g", "./gone", 0.2)
    os.remove("gone")
    found = shortfall("unnamed_samples")
    assert (found["cause"], found["binary"]) == ("file_missing", "gone") and "--symfs" in found["remedy"]
