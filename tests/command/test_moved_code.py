"""Code that is not where its file says: text copied to other memory, and ELF files inside archives."""
import re
import shutil
import struct
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from harness import let_run, needs_perf, needs_root, perf, perf_samples_by, prof, run, samples_by, while_running
from test_flight import Recorder
from test_top import tables

RECORD = ["record", "-e", "cpu-clock:u", "-c", "1000000"]
PAGE = 65536


@pytest.fixture
def program(build):
    return build("moved_code.c", "-fomit-frame-pointer")


@pytest.fixture
def library(build):
    return lambda name, *flags: build("moved_code.c", f"-DLIBRARY={name}", "-fomit-frame-pointer", "-shared", "-fPIC",
                                      "-nostdlib", "-Wl,-e,enter", *flags)


@pytest.fixture
def record(program, spawn):
    def record_it(attach, *arguments, milliseconds=200):
        if not attach:
            return prof(*RECORD, "--", program, str(milliseconds), *arguments)
        process = spawn(program, 60000, *arguments, stdout=subprocess.PIPE)
        with process.stdout:
            assert process.stdout.readline() == b"ready\n"
        return prof(*RECORD, "-p", str(process.pid), "--", *while_running(process, milliseconds / 1000))
    return record_it


def share(ending):
    """Of the samples, those whose stacks are whole and end so."""
    counts = Counter()
    for line in prof("export", "--format", "folded").stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[";_start;" in stack and stack.endswith(ending)] += int(count)
    return counts[True] / sum(counts.values())


ATTACH = pytest.mark.parametrize("attach", [False, pytest.param(True, marks=needs_root)])


@ATTACH
@pytest.mark.parametrize("how", ["anonymous", "writable", "memfd", "mremap"])
def test_moved_text_keeps_its_names_and_stacks(record, how, attach):
    record(attach, how)
    assert share(";main;middle;leaf") > 0.9


def test_text_that_is_copied_with_no_record_of_it_is_found(record):
    record(False, "late", milliseconds=900)
    assert share(";main;middle;leaf") > 0.2


@needs_perf
def test_perf_names_moved_text(record):
    record(False, "anonymous")
    counts = perf_samples_by("sym", "-i", "perf.data")
    assert counts["leaf"] > 0.9 * sum(counts.values())


def test_code_generated_where_a_library_was_does_not_get_its_names(record, library):
    record(False, "reuse", library("first"))
    counts = samples_by("dso")
    assert sum(count for name, count in counts.items() if name.startswith("[JIT]")) > 0.9 * sum(counts.values())


def write_zip(members):
    """Stores each on a page boundary, as zipalign does, and gives their offsets."""
    offsets = []
    with open("app.apk", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            padding = -(file.tell() + 30 + len(name) + 4) % PAGE
            entry.extra = struct.pack("<HH", 0xd935, padding) + bytes(padding)
            archive.writestr(entry, content)
            offsets.append(str(file.tell() - len(content)))
    return offsets


@ATTACH
def test_members_of_a_zip_are_named_and_unwound(record, library, attach):
    offsets = write_zip({f"lib/{name}.so": library(name).read_bytes() for name in ("first", "second")})
    record(attach, "members", "app.apk", *offsets)
    assert "first" in prof("annotate", "first").stdout
    Path("app.apk").unlink()
    assert share(";main;enter;first") > 0.3 and share(";main;enter;second") > 0.3
    assert {"first.so", "second.so"} <= set(samples_by("dso"))


def test_a_payload_without_a_build_id_is_found_after_a_program(record, library):
    shutil.copy(shutil.which("true"), "bundle")
    with open("bundle", "ab") as file:
        file.write(bytes(-file.tell() % PAGE))
        offset = file.tell()
        file.write(library("first", "-Wl,--build-id=none").read_bytes())
    record(False, "members", "bundle", str(offset))
    assert share(";main;enter;first") > 0.9


@pytest.mark.parametrize("place", [0, 32, 40, 56])  # the magic, the two tables' offsets, the number of segments
def test_a_malformed_member_costs_only_its_own_names(record, library, place):
    damaged = bytearray(library("second").read_bytes())
    damaged[place:place + 4] = b"\xff" * 4
    offsets = write_zip({"first.so": library("first").read_bytes(), "second.so": damaged})
    record(False, "members", "app.apk", *offsets)
    assert 0.3 < share(";main;enter;first") < 0.7
    assert re.search(r"no name in (app\.apk|second\.so)", prof("export", "--format", "folded").stderr)


@needs_root
@needs_perf
def test_top_and_a_capture_have_moved_text(program, spawn):
    process = spawn(program, 60000, "anonymous", stdout=subprocess.PIPE)
    with process.stdout:
        process.stdout.readline()
    assert tables("-s", "sym", "-p", process.pid, "--", *while_running(process, 0.1))[-1].shares["leaf"] > 80
    recorder = Recorder(spawn, "-p", process.pid, "-F", 999, "--after", 0)
    let_run(process, 0.2)
    Path(recorder.capture()).rename("perf.data")
    assert share(";main;middle;leaf") > 0.8
    assert f" {program}\n" in perf("buildid-list", "-i", "perf.data").stdout


def test_an_unwind_table_goes_on_after_a_terminator(program):
    """BOLT leaves one between its own table and the original. Here the zeros that end an entry become one."""
    content = bytearray(program.read_bytes())
    section = re.search(r"\.eh_frame +\w+ +\w+ (\w+)", run("readelf", "-SW", program).stdout)
    start = int(section[1], 16)
    while True:
        length, = struct.unpack_from("<I", content, start)
        assert length > 0
        end = start + 4 + length
        if content[end - 4:end] == content[end + 4:end + 8] == bytes(4):
            break
        start = end
    struct.pack_into("<I", content, start, length - 4)
    Path(shutil.copy(program, "bolted")).write_bytes(content)
    prof(*RECORD, "--", "./bolted", "200", "anonymous")
    assert share(";main;middle;leaf") > 0.9
