"""The ways in which other tools run perf record."""
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROF, needs_perf, needs_root, perf, prof, report, run, samples_by, wait_until


def assert_split_has_its_callers(*arguments):
    text = prof("report", "--comms", "split", "--symbols", "burn", "-g", "folded,0,caller", *arguments).stdout
    assert "main;heavy;burn" in text and "main;light;burn" in text


@pytest.mark.parametrize("line", ["-F 997 --call-graph dwarf,64000 -g -z=3 -o perf.data",
                                  "-k mono -F 99 -g --call-graph dwarf --output perf.data --"])
def test_launching(build, line):
    prof("record", *line.split(), build("split.c"), 0.6)
    assert_split_has_its_callers()


@needs_root
def test_the_whole_machine_for_as_long_as_a_sleep(build, spawn):
    workload = spawn(build("split.c"), 60)
    prof("record", *"-F 99 -a -g -- sleep 1".split())
    assert report("--pid", workload.pid)["events"][0]["samples"] > 5


@pytest.mark.parametrize("line", ["-g -F 999 -p {pid}", "-a -F 999 -g -p {pid} > perf.data"])
def test_attaching_until_interrupted(build, spawn, line):
    workload = spawn(build("split.c"), 60)
    recorder = spawn("sh", "-c", f"exec {shlex.quote(PROF)} record {line.format(pid=workload.pid)}")
    wait_until(lambda: "light" in prof("report", status=None).stdout)
    recorder.send_signal(signal.SIGINT)
    recorder.wait(timeout=60)
    assert list(samples_by("comm")) == ["split"]
    assert_split_has_its_callers()


def controlled(counted, say):
    """A script that takes 500 page faults before `enable`, 300 after it, and 700 after `disable`."""
    return f"{counted} faults 500; {say('enable')}; {counted} faults 300; {say('disable')}; {counted} faults 700"


def test_another_program_enables_and_disables_sampling(build):
    os.mkfifo("ctl")
    os.mkfifo("ack")
    script = controlled(build("counted.c"), lambda command: f"echo {command} >ctl; head -c5 ack >>acks")
    prof("record", *"-D -1 --control fifo:ctl,ack --switch-events --sample-cpu --mmap-pages 512".split(),
         "-e", "page-faults:u", "-c", 1, "--call-graph", "fp", "sh", "-c", script)
    assert samples_by("sym")["touch_pages"] == 300
    assert Path("acks").read_bytes() == b"ack\n\0" * 2


def test_control_by_descriptor_pauses_stat_and_stops_it(build):
    (control, commands), (acks, answers) = os.pipe(), os.pipe()
    script = controlled(build("counted.c"), lambda command: f"echo {command} >&{commands}; head -c5 <&{acks}")
    result = prof("stat", "-x,", "-e", "page-faults:u", "-D", -1, "--control", f"fd:{control},{answers}", "bash", "-c",
                  f"{script}; echo nonsense >&{commands}; echo stop >&{commands}; exec sleep 1000",
                  pass_fds=[control, commands, acks, answers])
    assert 300 <= int(re.search(r"^(\d+),,page-faults", result.stderr, re.M)[1]) < 800
    assert "'nonsense' was not carried out" in result.stderr


@pytest.mark.parametrize("flags, said", [
    ("-b", "no flag -b"), ("--switch-output=1s", "no flag --switch-output"), ("--call-graph lbr", "'lbr'"),
    ("-u root", "no flag -u"), ("-D -1", "--control"), ("--control socket:x", "socket:x")])
def test_what_prof_lacks_is_refused_by_name(flags, said):
    assert said in prof("record", *flags.split(), "touch", "ran", status=2).stderr
    assert os.listdir() == []


@needs_root
def test_levels_can_be_left_out():
    busy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=300000"]
    prof("record", "--all-user", *busy)
    assert "[kernel.kallsyms]" not in samples_by("dso")
    prof("record", "--all-kernel", "--kernel-callchains", *busy)
    assert list(samples_by("dso", "--children")) == ["[kernel.kallsyms]"]
    prof("record", "--user-callchains", *busy)
    assert "entry_SYSCALL" not in prof("report", "--symbols", "read_zero,vfs_read,vfs_write").stdout


@needs_perf
@pytest.mark.parametrize("form", [[], ["--no-compress"]], ids=["compressed", "plain"])
def test_the_pipe_layout_is_read_by_prof_and_perf(build, form):
    made = prof("record", "-o", "-", *form, "sh", "-c", f"echo mine; exec {build('split.c')} 0.3", text=False)
    assert made.stdout.startswith(b"PERFILE2\x10\0") and b"mine\n" in made.stderr
    assert os.listdir() == []

    ours = json.loads(prof("report", "-i", "-", "--json", input=made.stdout, text=False).stdout)
    assert ours["complete"] and ours["events"][0]["rows"][0]["sym"] == "burn"
    theirs = perf("script", "-i", "-", "-G", "-F", "ip,sym", input=made.stdout, text=False).stdout.split()[1::2]
    assert len(theirs) == ours["events"][0]["samples"]
    assert theirs.count(b"burn") == ours["events"][0]["rows"][0]["samples"]


def test_stdout_is_otherwise_the_workloads():
    assert prof("record", "echo", "mine").stdout == "mine\n"
    assert report()["complete"]


def test_a_reader_that_goes_away_ends_the_recording(build):
    result = run("bash", "-c", '"$@" | head -c 100 >/dev/null; exit ${PIPESTATUS[0]}', "bash", PROF, "record",
                 "-o", "-", build("split.c"), 1.5, status=1, stdout=subprocess.DEVNULL)
    assert "cannot write standard output" in result.stderr
