"""prof's own recordings: the documented format, and what cutting or changing one does to its report."""
import json
import random
from pathlib import Path

import pytest

import format_reader
from harness import REPOSITORY, prof, report, samples_by

FORMAT_1 = REPOSITORY / "tests" / "recordings" / "format-1.data"


@pytest.fixture(params=[[], ["--no-compress"]], ids=["compressed", "plain"])
def recorded(request, build):
    prof("record", *request.param, "-e", "cpu-clock:u", "-F", "5000", "-m", "16", "--call-graph", "fp", "--",
         build("split.c"), "0.3")
    return Path("perf.data").read_bytes()


def read(data):
    Path("changed.data").write_bytes(data)
    result = prof("report", "--json", "-i", "changed.data", status=None)
    return result.returncode, json.loads(result.stdout) if result.stdout else None


def sample_count(result):
    return sum(event["samples"] for event in result["events"])


def test_a_recording_in_format_1_still_opens():
    result = report("--children", "-i", FORMAT_1)
    assert result["complete"]
    rows = {row["sym"]: (row["samples"], row["children_samples"]) for row in result["events"][0]["rows"]}
    assert [rows[name] for name in ("burn", "heavy", "light")] == [(292, 292), (0, 216), (0, 76)]
    assert format_reader.Recording(FORMAT_1.read_bytes()).rows()["cpu-clock:u", "burn"] == rows["burn"][0]


def test_the_documented_format_is_enough_for_another_reader(recorded):
    other = format_reader.Recording(recorded)
    ours = samples_by("sym")
    assert other.complete
    assert len(other.samples) == sum(ours.values())
    assert other.rows()["cpu-clock:u", "burn"] == ours["burn"] > 0


def test_a_cut_keeps_every_whole_block(recorded):
    blocks = list(format_reader.blocks(recorded))
    generator = random.Random(1)
    ends = [block.end + step for block in generator.sample(blocks, 4) for step in (-1, 0)]
    for size in ends + generator.sample(range(len(recorded)), 20):
        status, result = read(recorded[:size])
        if status == 1 and size < blocks[0].end:
            continue
        assert status == 3 and not result["complete"], size
        assert sample_count(result) == sum(block.samples for block in blocks if block.end <= size), size


def test_a_changed_byte_is_reported_and_costs_only_its_block(recorded):
    blocks = list(format_reader.blocks(recorded))
    generator = random.Random(2)
    for region in (range(104), range(blocks[0].end), range(len(recorded)), range(blocks[-1].start, len(recorded))):
        for offset in generator.sample(region, 8):
            changed = bytearray(recorded)
            changed[offset] ^= generator.randrange(1, 256)
            status, result = read(changed)
            assert status == 3 and result["damage"], offset
            assert sample_count(result) == sum(b.samples for b in blocks if not b.start <= offset < b.end), offset
