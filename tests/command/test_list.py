"""prof list, and the event syntax against the real kernel and stock perf."""
import json
import os
import re
from pathlib import Path

import pytest

from harness import PROF, needs_paranoid_2, needs_perf, needs_root, perf, prof, prof_as_user, run

MOUNT = "mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null; "


def listed(*filters):
    return json.loads(prof("list", *filters, "--json").stdout)


def names(*filters):
    return {event["name"] for event in listed(*filters)}


def in_own_mounts(script, *arguments):
    """Stock perf mounts tracefs and leaves it, so it gets a namespace of its own."""
    return run("unshare", "--mount", "sh", "-c", script, "sh", *arguments)


@pytest.fixture
def tracepoints():
    """What the kernel itself says that it has."""
    result = run("unshare", "--mount", "sh", "-c", MOUNT + "cat /sys/kernel/tracing/available_events", status=None)
    if result.returncode != 0:
        pytest.skip("needs to mount tracefs")
    return set(result.stdout.split())


@needs_perf
@needs_root
def test_generic_events_are_those_that_perf_can_count():
    assert {"cpu-clock", "page-faults"} <= names("sw")
    offered = names("hw", "sw", "cache")
    for event in ["cpu-cycles", "instructions", "L1-dcache-loads", "iTLB-load-misses", "cgroup-switches"]:
        counted = "<not supported>" not in perf("stat", "-x,", "-e", event, "true").stderr
        assert counted == (event in offered), event


def test_pmu_events_are_those_in_sysfs():
    files = Path("/sys/bus/event_source/devices").glob("*/events/*")
    expected = {f"{file.parts[-3]}/{file.name}/": file.read_text().strip() for file in files if not file.suffix}
    assert {event["name"]: event["encoding"] for event in listed("pmu")} == expected


def test_tracepoints_are_the_kernels_and_nothing_stays_mounted(tracepoints):
    before = Path("/proc/self/mounts").read_text().count("tracefs")
    offered = names("tracepoint")
    assert {name for name in offered if not name.startswith("ftrace:")} == tracepoints
    assert Path("/proc/self/mounts").read_text().count("tracefs") == before
    assert set(in_own_mounts(MOUNT + '"$@"', PROF, "list", "--raw-dump", "tracepoint").stdout.split()) == offered
    assert names("sched:*wak*") == {name for name in tracepoints if re.match("sched:.*wak", name)}


def test_patterns_match_either_name_in_any_case():
    assert {name for name in names("FAULTS") if ":" not in name} == {
        "page-faults", "minor-faults", "major-faults", "alignment-faults", "emulation-faults"}
    assert prof("list", "--raw-dump", "c[s]").stdout == "context-switches\ncs\n"
    assert re.search(r"^  context-switches OR cs +\[Software event\]$", prof("list", "sw").stdout, re.M)


def test_an_empty_list_is_explained():
    result = prof("list", "no-such-thing")
    assert result.stdout == "" and re.search("no event of this machine matches|not listed", result.stderr)


@needs_root
@needs_paranoid_2
def test_an_ordinary_user_is_told_why_tracepoints_are_missing():
    if run("ls", "/sys/kernel/tracing/events", user=65534, group=65534, extra_groups=[], status=None).returncode == 0:
        pytest.skip("needs a tracefs that is closed to ordinary users")
    result = prof_as_user("list")
    assert "cpu-clock" in result.stdout and "tracepoints are not listed" in result.stderr
    assert "run as root" in prof_as_user("list", "tracepoint", status=1).stderr
    assert prof_as_user("list", "--raw-dump").stderr == ""


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, open("/dev/full", "w") as full:
        assert prof("list", "sw", stdout=closed).stderr == ""
        assert "no space left" in prof("list", "sw", stdout=full, status=1).stderr


@needs_perf
def test_attrs_are_those_that_perf_makes(tracepoints):
    events = ["cs:u", "faults:k", "task-clock:uhI", "cpu-clock/period=100000/", "minor-faults/freq=77/D",
              "major-faults:G", "mem:0x1000/8:w", "mem:0x2000:x", "mem:0x3000", "sched:sched_process_e*",
              "{alignment-faults,emulation-faults:k}:u", "software/config=4,config1=5/"]
    flags = ["-e", ",".join(events), "--no-buildid", "true"]

    def attrs(path):
        lines = in_own_mounts('perf evlist -v -i "$1"', path).stdout.splitlines()
        fields = (r"\b(type|config|config1 }|config2 }|bp_type|pinned|exclude_(?:user|kernel|hv|idle|host)): (\w+)")
        return [re.findall(fields, line) for line in lines if "size:" in line and not line.startswith("dummy")]

    in_own_mounts('perf record -o theirs "$@"', *flags)
    prof("record", "-o", "ours", "-e", ",".join(events), "true")
    assert len(attrs("theirs")) > len(events)
    # perf expands a glob in the order of the directory.
    assert sorted(attrs("ours")) == sorted(attrs("theirs"))


@needs_perf
def test_perf_decodes_a_filtered_tracepoint_recorded_through_a_private_mount(tracepoints):
    script = "/bin/true; /bin/false; /bin/true; cat /proc/self/mounts"
    result = prof("record", "-e", "sched:sched_process_exec", "--filter", 'filename ~ "*/true"', "sh", "-c", script)
    assert result.stdout.count("tracefs") == Path("/proc/self/mounts").read_text().count("tracefs")
    assert re.findall(r"filename=(\S+)", in_own_mounts("perf script -F trace").stdout) == ["/bin/true"] * 2
