"""What perf's other commands make of a recording, and what prof makes of their output."""
import re
from pathlib import Path

import pytest

from harness import needs_perf, perf, prof, run, samples_by

pytestmark = needs_perf
RECORD = ["record", "-e", "cpu-clock:u", "-c", "1000000"]


@pytest.fixture
def command(build):
    """It sleeps, so that the recording has rounds."""
    return ["sh", "-c", '"$0" 100 mremap; sleep 0.5', build("moved_code.c", "-fomit-frame-pointer")]


def assert_listed(program, path):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    for flags in [], ["-H"]:
        assert perf("buildid-list", *flags, "-i", path).stdout.splitlines().count(f"{build_id} {program}") == 1


def test_buildid_list_has_the_sampled_program(command):
    prof(*RECORD, "--", *command)
    assert_listed(command[-1], "perf.data")
    prof("export", "--format", "perf", "-o", "plain.data")
    assert_listed(command[-1], "plain.data")


def test_a_rewritten_recording_is_whole(command):
    prof(*RECORD, "--", *command)
    with open("pipe.data", "wb") as pipe:
        prof(*RECORD, "-o", "-", "--", *command, stdout=pipe)
    for source in "perf.data", "pipe.data":
        expected = samples_by("sym", "-i", source)
        for flags in [], ["-b"]:
            with open(source, "rb") as given, open("piped.data", "wb") as pipe:
                perf("inject", *flags, "-i", "-" if source == "pipe.data" else source, stdin=given, stdout=pipe)
            perf("inject", *flags, "-i", source, "-o", "file.data")
            assert samples_by("sym", "-i", "piped.data") == samples_by("sym", "-i", "file.data") == expected


def test_damage_to_a_rewritten_recording_is_found(command):
    prof(*RECORD, "--", *command)
    perf("inject", "-i", "perf.data", "-o", "file.data")
    content = bytearray(Path("file.data").read_bytes())
    content[[seal.start() for seal in re.finditer(b"PROFSEAL", content)][2] + 60] ^= 1
    Path("file.data").write_bytes(content)
    assert "damaged" in prof("report", "-i", "file.data", status=3).stderr
