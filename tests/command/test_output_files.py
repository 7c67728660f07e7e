"""The files that prof writes by name: none is lost to another prof, and none is left as a fragment."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import PROF, needs_root, prof, prof_as_user, report, run

RESULTS = [["report", "--html"], ["report", "--svg"], ["diff", "copy", "perf.data", "--html"],
           *(["export", "--format", form, "-o"] for form in ["folded", "pprof", "speedscope", "trace", "perf"])]
FOLDED = ["export", "--format", "folded", "-o"]


@pytest.fixture
def folded(build):
    prof("record", "-e", "cpu-clock", build("split.c"), 0.05)
    return prof(*FOLDED, "-").stdout


def test_of_recorders_that_start_together_one_records_and_the_rest_run_nothing(spawn):
    command = ["sh", "-c", "echo ran; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    recorders = [spawn(PROF, "record", *command, **pipes) for _ in range(6)]
    ran = [recorder.stdout.readline() == "ran\n" for recorder in recorders]
    assert ran.count(True) == 1
    for recorder, has_run in zip(recorders, ran):
        errors = recorder.communicate()[1]
        assert (recorder.returncode, "another prof is recording" in errors) == (int(not has_run), not has_run)
    assert os.listdir() == ["perf.data"] and report()["complete"]


@pytest.mark.parametrize("harm, status, said", [
    ("rm out/data", 0, r"written again\n.*wrote (out/data):"),
    ("mv out/data moved", 0, r"wrote (\S+/moved):"),
    ("echo other >other; mv other out/data", 1, r"was replaced.*\n.*recording is in (out/data\.\w+)"),
    ("rm -r out", 1, r"was removed.*\n.*recording is in (data\.\w+)")])
def test_a_recording_outlives_what_the_command_does_to_its_name(harm, status, said):
    os.mkdir("out")
    script = f"until [ -e out/data ]; do sleep 0.01; done; {harm}"
    errors = prof("record", "-o", "out/data", "sh", "-c", script, status=status).stderr
    assert report("-i", re.search(said, errors)[1])["complete"]


@needs_root
def test_a_full_disk_leaves_every_kind_of_result_as_it_was(folded):
    os.mkdir("small")
    prof("export", "--format", "perf", "-o", "copy")
    script = """mount -t tmpfs -o size=8k none small && echo good >small/out && head -c 4096 /dev/zero >small/filler
                for name in out new; do "$@" small/$name; echo $?; done; cat small/out; ls -A small"""
    for command in RESULTS:
        result = run("unshare", "-m", "sh", "-c", script, "sh", PROF, *command)
        assert result.stdout.split() == ["1", "1", "good", "filler", "out"], command
        assert "cannot write small/out: no space" in result.stderr


def test_a_replaced_result_keeps_its_mode_and_links(folded):
    for name in ["plain", "linked", "pointed"]:
        Path(name).write_text("old\n" * 10000)
    os.chmod("plain", 0o644)
    os.link("linked", "hard")
    os.symlink("pointed", "soft")
    for name in ["plain", "hard", "soft"]:
        prof(*FOLDED, name)
    assert [Path(name).read_text() for name in ["plain", "linked", "pointed"]] == [folded] * 3
    assert os.stat("plain").st_mode & 0o777 == 0o644
    assert sorted(os.listdir()) == ["hard", "linked", "perf.data", "plain", "pointed", "soft"]


def test_the_file_and_not_its_directory_decides_who_may_write(folded):
    os.chmod("perf.data", 0o644)
    os.mkdir("closed")
    for name, mode in [("closed/open", 0o666), ("guarded", 0o444)]:
        Path(name).write_text("old")
        os.chmod(name, mode)
    os.chmod("closed", 0o555)
    prof_as_user(*FOLDED, "closed/open", "-f")
    assert "burn" in Path("closed/open").read_text()
    assert "permission denied" in prof_as_user(*FOLDED, "guarded", "-f", status=1).stderr
    assert Path("guarded").read_text() == "old"
    os.chmod("closed", 0o755)
