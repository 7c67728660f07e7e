"""Reading an agent's folder. Most folders are made here, with a sample in every millisecond of a day long past."""
import fcntl
import os
import shutil
import struct
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import PROF, prof, report, run, samples_by

MS = 10 ** 6
START_NS = int(datetime(2020, 3, 4, 3, 15, tzinfo=timezone.utc).timestamp()) * 10 ** 9


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def record(kind, body, misc=0):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def recording(start_ms, length_ms=1000, comm="work", pid=100, host="web1", boot_ms=-5000, has_clock=True):
    """In perf's pipe layout. Times are after START_NS."""
    attr = struct.pack("<IIQQQQQ", 1, 128, 0, MS, 0b111, 0, 1 << 18).ljust(128, b"\0")
    parts = [b"PERFILE2", struct.pack("<Q", 16), record(64, attr + struct.pack("<Q", 1)),
             record(80, struct.pack("<QI64s", 3, 64, host.encode()))]
    if has_clock:
        parts.append(record(80, struct.pack("<QIIQQ", 29, 1, 1, START_NS + start_ms * MS, (start_ms - boot_ms) * MS)))
    parts.append(record(3, struct.pack("<II16sIIQ", pid, pid, comm.encode(), pid, pid, 0)))
    parts += [record(9, struct.pack("<QIIQ", 0x1000, pid, pid, (at - boot_ms) * MS), misc=2)
              for at in range(start_ms, start_ms + length_ms)]
    return b"".join(parts)


def add(start_ms, sequence, folder="history", agent="0000000a", **contents):
    moment = datetime.fromtimestamp((START_NS // MS + start_ms) // 1000, timezone.utc)
    path = Path(folder, f"prof-{moment:%Y%m%dT%H%M%S}.{start_ms % 1000:03}Z-{agent}-{sequence}.data")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(recording(start_ms, **contents))
    return path


@pytest.fixture
def files(work):
    """Seconds 0 to 4, and after a reboot seconds 10 to 12."""
    return ([add(1000 * second, second, comm=f"s{second}") for second in range(4)]
            + [add(1000 * at, at - 10, agent="0000000b", comm=f"s{at}", boot_ms=9000) for at in (10, 11)])


def between(since, until):
    return "--since", f"2020-03-04 03:15:{since:06.3f}", "--until", f"2020-03-04 03:15:{until:06.3f}"


def gaps(result):
    return [(gap["cause"], (gap["since_unix_ns"] - START_NS + MS // 2) // MS,
             (gap["until_unix_ns"] - START_NS + MS // 2) // MS) for gap in result["range"]["gaps"]]


def near(cause, since_ms, until_ms):
    """These files end with their last sample, a millisecond early."""
    return cause, pytest.approx(since_ms, abs=1), pytest.approx(until_ms, abs=1)


def test_a_folder_without_a_range_is_read_whole_and_says_so(files):
    assert samples_by("comm", "-i", "history") == {f"s{second}": 1000 for second in (0, 1, 2, 3, 10, 11)}
    lines = prof("report", "-i", "history").stdout.splitlines()
    assert lines[0].startswith("# Range: 2020-03-04 03:15:00") and "UTC" in lines[0] and "no --since" in lines[0]
    assert lines[1].startswith("# No data: ") and "between recordings" in lines[1]


def test_abutting_ranges_add_up_exactly(files):
    ends = 0, 1, 2.25, 10.001, 20
    assert [samples_by("comm", "-i", "history", *between(*pair)) for pair in zip(ends, ends[1:])] == [
        {"s0": 1000}, {"s1": 1000, "s2": 250}, {"s2": 750, "s3": 1000, "s10": 1}, {"s10": 999, "s11": 1000}]


def test_each_part_without_data_has_its_cause(files):
    result = report("-i", "history", "--since", "2020-03-04 03:14:58", "--until", "2200-01-01")
    assert gaps(result)[:2] == [near("before", -2000, 0), near("between", 4000, 10000)]
    assert [gap[0] for gap in gaps(result)[2:]] == ["after", "future"]
    assert result["range"]["covered_ns"] == pytest.approx(6000 * MS, abs=3 * MS) and result["range"]["files"] == 6
    assert "no agent is writing" in prof("report", "-i", "history", "--since", "2020-03-04 03:15:11").stdout


def test_the_range_is_shown_in_the_zone_that_it_was_typed_in(files, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    result = report("-i", "history", "--since", "12:15:01", "--until", "12:15:02")
    assert result["events"][0]["samples"] == 1000 and result["range"]["since"].startswith("2020-03-04 12:15:01 JST")


@pytest.mark.parametrize("flags", [between(5, 9), between(30, 40), ("--until", "2019-01-01"),
                                   ("--since", "2200-01-01")])
@pytest.mark.parametrize("reader", [["report"], ["annotate"], ["export", "--format", "folded"]])
def test_a_range_without_data_is_an_error_that_says_what_there_is(files, reader, flags):
    done = prof(*reader, "-i", "history", *flags, status=1)
    assert done.stdout == "" and "history covers 2020-03-04 03:15:00" in done.stderr


def test_a_single_recording_takes_a_range(files):
    result = report("-i", files[1], *between(0.5, 1.25))
    assert result["events"][0]["samples"] == 250 and gaps(result) == [("before", 500, 1000)]
    assert report("-i", files[1], "--time", "0%-50%", *between(1.25, 9))["events"][0]["samples"] == 250
    assert report("-i", files[0], files[1], *between(0.5, 1.25))["events"][0]["samples"] == 750
    assert "covers 2020-03-04 03:15:01" in prof("report", "-i", files[1], *between(5, 6), status=1).stderr
    Path("old.data").write_bytes(recording(0, has_clock=False))
    assert "time of day" in prof("report", "-i", "old.data", "--since", "03:15", status=1).stderr


def test_a_damaged_file_costs_only_itself_and_only_its_own_range(files):
    files[2].write_bytes(b"garbage" * 100)
    result = report("-i", "history", *between(0, 3.5), status=3)
    assert result["events"][0]["samples"] == 2500 and gaps(result) == [near("unreadable", 2000, 3000)]
    assert [files[2].name in damage["message"] for damage in result["damage"]] == [True]
    assert report("-i", "history", *between(0, 2))["complete"] and report("-i", "history", *between(3, 4))["complete"]
    assert files[2].name in prof("report", "-i", "history", *between(2, 3), status=1).stderr


def test_empty_vanished_and_strange_files_are_no_failure(files):
    files[1].write_bytes(b"")
    files[2].unlink()
    files[2].symlink_to("gone")
    for name in ("notes.txt", "data", "prof-today.data"):
        Path("history", name).write_text("hello")
    assert samples_by("comm", "-i", "history", *between(0, 4)) == {"s0": 1000, "s3": 1000}


def test_an_unfinished_file_is_damaged_only_once_its_writer_has_gone(files):
    files[5].write_bytes(files[5].read_bytes()[:-100 * 32 - 5])
    with open(files[5]) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert samples_by("comm", "-i", "history")["s11"] == 899
    assert samples_by("comm", "-i", "history", status=3)["s11"] == 899


def test_a_clock_that_was_set_back_loses_no_file(work):
    for sequence, start_ms in enumerate([0, 1000, 2000, 3000]):
        add(start_ms, sequence, comm="early")
    add(3200, 4, length_ms=100, comm="late", boot_ms=-5800)
    assert samples_by("comm", "-i", "history", *between(3.25, 3.75)) == {"early": 500, "late": 50}
    assert samples_by("comm", "-i", "history") == {"early": 4000, "late": 100}


def test_folders_are_told_apart_by_host_and_a_copy_is_refused(files):
    add(500, 0, folder="other", agent="0000000c", host="web2")
    arguments = "-i", "history", "other", *between(0, 2)
    assert samples_by("host", *arguments) == {"web1": 2000, "web2": 1000}
    assert [(gap["source"], gap["cause"]) for gap in report(*arguments)["range"]["gaps"]] == [
        ("other", "before"), ("other", "after")]
    assert samples_by("host", "-i", "history", "other", *between(3, 4)) == {"web1": 1000}
    shutil.copytree("history", "copy")
    assert "both hold" in prof("report", "-i", "history", "copy", status=2).stderr


def test_processes_keep_their_ids_where_those_are_asked_for(work):
    for second, (pid, comm) in enumerate([(7, "cc"), (7, "cc"), (8, "cc"), (7, "ld")]):
        add(1000 * second, second, pid=pid, comm=comm)
    rows = report("-i", "history", "-s", "pid,comm")["events"][0]["rows"]
    assert Counter({(row["pid"], row["comm"]): row["samples"] for row in rows}) == {
        (7, "cc"): 2000, (8, "cc"): 1000, (7, "ld"): 1000}
    assert samples_by("comm", "-i", "history", "--pid", 7) == {"cc": 2000, "ld": 1000}


def test_warnings_are_given_once_and_cpus_do_not_matter(work):
    for index in range(40):
        add(100 * index, index, length_ms=100, pid=100 + index, comm=f"c{index % 3}")
    done = prof("report", "-i", "history", "-c", "c1,absent")
    assert done.stdout.count("have no name") == 1 and done.stderr.count("'absent'") == 1
    one_cpu = run("taskset", "-c", min(os.sched_getaffinity(0)), PROF, "report", "-i", "history", "-c", "c1,absent")
    assert one_cpu.stdout == done.stdout


def test_an_export_has_the_range_and_tells_it(files):
    done = prof("export", "--format", "folded", "-i", "history", *between(3.5, 10.25))
    assert {line.split(";")[0]: int(line.split()[-1]) for line in done.stdout.splitlines()} == {"s3": 500, "s10": 250}
    assert "Range: 2020-03-04 03:15:03.500" in done.stderr and "No data" in done.stderr


@pytest.mark.parametrize("flags", [["report", "--time", "10%/1"], ["report", "--stats"], ["report", "--header-only"],
                                   ["export", "--format", "perf", "-o", "out"]])
def test_what_needs_one_recording_refuses_a_folder(files, flags):
    assert "history is a folder" in prof(*flags, "-i", "history", status=2).stderr
