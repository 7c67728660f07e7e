"""Two programs that have one pid, one after the other, stay two in every view."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import needs_root, prof, report
from perfetto_trace import fields

pytestmark = needs_root
NAMES = ["first", "second"]


@pytest.fixture
def in_turn(build):
    for name in NAMES:
        shutil.copy(build("split.c"), name)
    return ["-e", "cpu-clock", "--", build("same_pid.c"), 0.1, *(f"./{name}" for name in NAMES)]


def names_and_programs(table):
    """Of a table by task and binary. Its rows must be of one task id."""
    rows = re.findall(r"(\d+):(\S+) +(first|second)$", table, re.M)
    assert len({number for number, _, _ in rows}) == 1, table
    return sorted((name, program) for _, name, program in rows)


def test_tables_and_timelines(in_turn):
    pid = prof("record", *in_turn).stdout.strip()
    for key in ["pid", "tid"]:
        table = prof("report", "-s", f"{key},dso", "-g", "none").stdout
        assert names_and_programs(table) == [(name, name) for name in NAMES]
        table = prof("report", "-s", key, "-g", "none").stdout
        assert sorted(re.findall(rf" {pid}:(\S+)", table)) == NAMES

    prof("export", "--format", "trace", "-o", "timeline")
    packets = [dict(fields(body)) for _, body in fields(Path("timeline").read_bytes())]
    threads = [dict(fields(dict(fields(packet[60])).get(4, b""))) for packet in packets if 60 in packet]
    assert [thread[5].decode() for thread in threads if thread.get(2) == int(pid)] == NAMES


def test_wall_time(in_turn):
    pid = int(prof("record", "--wall", *in_turn[2:]).stdout)
    threads = report()["events"][0]["wall"]["threads"]
    assert sorted(thread["comm"] for thread in threads if thread["tid"] == pid) == NAMES


def test_top(in_turn):
    table = prof("top", "--stdio", "-d", "5m", "-s", "pid,dso", *in_turn).stdout
    assert names_and_programs(table) == [(name, name) for name in NAMES]


def test_a_capture(in_turn):
    prof("record", "--trigger", "signal", "-F", 999, *in_turn[:3], "sh", "-c", '"$@" && kill -USR2 $PPID', "sh",
         *in_turn[3:], stdout=subprocess.DEVNULL)
    table = prof("report", "-i", *Path().glob("perf.data.*"), "-s", "pid,dso", "-g", "none").stdout
    assert names_and_programs(table) == [(name, name) for name in NAMES]
