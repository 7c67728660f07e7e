"""diff, script, the timeline and the page's strip over ranges of clock time, on a folder with known contents."""
import json
import os
import random
import re
import struct
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness import prof
from perfetto_trace import read_timeline
from test_foreign import CALLCHAIN, IN_KERNEL, KERNEL, attr, record, words
from test_html import Page, driver  # noqa: F401

SECOND, PERIOD_NS = 10**9, 250 * 10**6
START = int(datetime(2020, 3, 5, 3, tzinfo=timezone.utc).timestamp()) * SECOND
DAY = 24 * 60
NAMES = ["serve", "parse", "burst"]
# Minutes after 03:00. The machine was down from 03:04 to 03:06, and `burst` ran in one minute only.
MINUTES = [*range(-DAY + 6, -DAY + 12), 0, 1, 2, 3, *range(6, 18)]
BURST = 14


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    monkeypatch.setenv("TZ", "UTC0")


def samples_of(minute):
    """(Unix time, thread, function). One thread is busy from the minute's first nanosecond to its last."""
    rng, start = random.Random(minute), START + minute * 60 * SECOND
    times = [start + index * PERIOD_NS for index in range(239)] + [start + 60 * SECOND - 1]
    samples = [(time, 11, int(rng.random() < (0.6 if minute < 0 else 0.2))) for time in times]
    return sorted(samples + [(time + 1000, 12, 2) for time in times[:-1] if minute == BURST])


def write_interval(folder, minute):
    start = START + minute * 60 * SECOND
    boot = START + 5 * 60 * SECOND if minute > 4 else START - 2 * DAY * 60 * SECOND
    event = bytearray(attr(CALLCHAIN))
    event[24:32] = words(PERIOD_NS)
    records = [bytes(event), record(80, words(29) + struct.pack("=II", 1, 1) + words(start, start - boot))]

    def side_band(kind, body, name, tid=11):
        return record(kind, body + name.encode() + bytes(8 - len(name) % 8) + words(tid << 32 | 11, 0))

    def address(function):
        return 0xffffffffc0000000 + 0x1000 * function

    records += [side_band(3, words(tid << 32 | 11), name, tid) for tid, name in ((11, "web"), (12, "cron"))]
    records += [side_band(17, struct.pack("=QIHH", address(index), 0x100, 1, 0), name)
                for index, name in enumerate(NAMES)]
    records += [record(9, words(address(function), tid << 32 | 11, time - boot, 2, IN_KERNEL, address(function)),
                       KERNEL) for time, tid, function in samples_of(minute)]
    stamp = datetime.fromtimestamp(start // SECOND, timezone.utc).strftime("%Y%m%dT%H%M%S.000Z")
    path = folder / f"prof-{stamp}-0000000{(minute >= 0) + (minute > 4)}-{minute + DAY}.data"
    path.write_bytes(b"PERFILE2" + words(16) + b"".join(records))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("history")
    for minute in MINUTES:
        write_interval(path, minute)
    return path


def interval(folder, minute):
    return next(folder.glob(f"*-{minute + DAY}.data"))


def samples_between(since, until):
    """These are in seconds after 03:00."""
    return [sample for minute in MINUTES for sample in samples_of(minute)
            if since * SECOND <= sample[0] - START < until * SECOND]


def diff(*arguments):
    return json.loads(prof("diff", "--json", *arguments).stdout)


def minutes_of(result, side):
    found = result[f"{side}_ranges"][0]["range"]
    return tuple((found[f"{end}_unix_ns"] - START) / 60 / SECOND for end in ("since", "until"))


def marks_of(result):
    return {row["sym"]: row["self"]["verdict"] for row in result["functions"] if row["self"]["verdict"] != "same"}


@pytest.mark.parametrize("flags, old, new", [
    ("--since 03:12", (6, 12), (12, 18)),
    ("--since 03:08 --until 03:10 --earlier 1d", (8 - DAY, 10 - DAY), (8, 10)),
    ("--since 03:08 --until +2m --old-since 03:01", (1, 3), (8, 10)),
    ("--since 03:08 --until 03:10 --old-until 03:03", (1, 3), (8, 10)),
    ("--since 03:00 --until 03:01 --since 03:08 --until 03:10", (0, 1), (8, 10)),
    ("--since 03:00 --until 03:01 --since 03:16", (0, 1), (16, 18)),
    ("--since 03:07 --since 03:08 --until 03:12", (7, 8), (8, 12))])
def test_diff_understands_both_ranges(folder, flags, old, new):
    result = diff("-i", folder, *flags.split())
    assert (minutes_of(result, "old"), minutes_of(result, "new")) == (old, new)
    counts = [len(samples_between(60 * since, 60 * until)) for since, until in (old, new)]
    assert [result["whole"]["old_samples"], result["whole"]["new_samples"]] == counts


def test_gaps_and_unequal_lengths_are_no_change(folder):
    flags = (folder, "--old-since", "03:00", "--old-until", "03:10", "--since", "03:10", "--until", "03:13")
    result = diff(*flags)
    assert (result["per"], result["noise_from"], marks_of(result)) == ("second", "parts", {})
    assert [result["whole"]["old"], result["whole"]["new"]] == pytest.approx([SECOND, SECOND])
    assert re.search(r"# Old: .*\n.*03:00:00 to 03:10:00 UTC.*\n.*No data.*03:04:00 to 03:06:00 UTC.*\n"
                     r"# New: .*\n.*03:10:00 to 03:13:00 UTC.*\n# Noise", prof("diff", *flags).stdout)


def test_diff_marks_a_steady_change_and_a_burst(folder):
    assert marks_of(diff(folder, "--since", "03:06", "--until", "03:12", "--earlier", "a day")) == {
        "serve": "more", "parse": "less"}
    assert marks_of(diff(folder, "--since", "03:12")) == {"burst": "more"}
    assert marks_of(diff(folder, "--since", "03:12", "--until", "03:18", "--since", "03:06", "--until", "03:12")) == {
        "burst": "less"}


def test_diff_takes_ranges_of_recordings_and_of_two_folders(folder):
    result = diff(interval(folder, 1), "--since", "03:01:20", "--until", "03:01:30")
    assert [result["whole"]["old_samples"], result["whole"]["new_samples"]] == [40, 40]
    os.mkdir("canary")
    write_interval(Path("canary"), 2)
    result = diff(folder, "canary", "--since", "03:01", "--until", "03:03")
    assert minutes_of(result, "old") == minutes_of(result, "new") == (1, 3)
    assert [result["whole"]["old_samples"], result["whole"]["new_samples"]] == [480, 240]
    assert result["whole"]["old"] == pytest.approx(result["whole"]["new"])


@pytest.mark.parametrize("flags, status, words", [
    ("", 2, "two ranges"), ("--until 03:10", 2, "no start"), ("--since 03:08 --earlier 1m", 2, "overlaps"),
    ("--since 03:08 --earlier 1d --old-since 03:00", 2, "two ways"), ("--since 03:08 --earlier 1", 2, "1 week"),
    ("--since 03:06 --until 03:08", 1, "the old side: there is no data from 2020-03-05 03:04:00")])
def test_diff_refuses(folder, flags, status, words):
    assert words in prof("diff", "-i", folder, *flags.split(), status=status).stderr


def test_script_prints_each_sample_once_on_the_wall_clock(folder):
    def times(*flags):
        result = prof("script", "-i", folder, "--since", "03:02:30", "--until", "03:07:10", "-G", "-F", "time", "--ns",
                      *flags)
        assert result.stderr.count("03:04:00 to 03:06:00 UTC") == 1 and "too few" not in result.stderr
        return [int(re.sub(r"\D", "", line)) for line in result.stdout.splitlines()]

    expected = [time for time, *_ in samples_between(150, 430)]
    assert times() == expected
    assert times("--reltime") == [time - expected[0] for time in expected]
    assert times("--deltatime") == [time - before for time, before in zip(expected, expected[:1] + expected)]


def test_a_filter_need_not_match_in_every_file(folder):
    found = prof("script", "-i", folder, "--since", "03:13", "-c", "cron,absent", "-G", "-F", "comm")
    assert found.stdout.split() == ["cron"] * 239
    assert "'cron'" not in found.stderr and found.stderr.count("'absent'") == 1


def test_the_timeline_continues_across_files(folder):
    prof("export", "-i", folder, "--since", "03:12:30", "--until", "03:16", "--format", "trace", "-o", "out")
    tracks = read_timeline("out")
    web = tracks[11].slices
    assert web[0].start == START + 750 * SECOND
    assert sum(one.end - one.start for one in web if one.stack[-1] in NAMES) == 210 * SECOND + PERIOD_NS - 1
    assert tracks[12].slices[0].start == START + BURST * 60 * SECOND + 1000
    assert "name one of its files" in prof("export", "-i", folder, "--format", "perf", "-o", "out", status=2).stderr


@pytest.mark.unsanitized
def test_the_strip_is_in_clock_time(folder, driver, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TZ", "IST-5:30")
    prof("report", "-i", folder, "--since", "08:30", "--until", "08:40", "--html", "out.html")
    page = Page(driver, Path("out.html"))
    assert page["range"].text.startswith("2020-03-05 08:30:00 to 08:40:00 +05:30")
    page.mouse("strip", ("Moved", 0.505, 9))
    assert page["tip"].text.endswith("No data")
    page.mouse("strip", ("Pressed", 0.255, 9), ("Moved", 0.695, 9), ("Released", 0.695, 9))
    assert page["range-flag"].text == "--since 2020-03-05T08:32:30+05:30 --until 2020-03-05T08:37:00+05:30"
    page.assert_table_equals_report("-i", folder, *page["range-flag"].text.split())

    prof("report", "-i", interval(folder, 1), "--html", "out.html")
    page = Page(driver, Path("out.html"))
    assert page["range"].text.startswith("2020-03-05 08:31:00.0 to 08:31:59.9 +05:30")
    assert driver.get_log("browser") == []
