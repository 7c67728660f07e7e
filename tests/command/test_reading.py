"""Recordings as they are passed round, files that are not recordings, and files built to exhaust the reader."""
import gzip
import io
import json
import os
import resource
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

import format_reader
from harness import (PROF, REPOSITORY, needs_perf, needs_root, perf, perf_samples_by, prof, prof_as_user, report, run,
                     samples_by, wait_until)

OURS = (REPOSITORY / "tests" / "recordings" / "format-1.data").read_bytes()
PIPE_HEADER = b"PERFILE2" + struct.pack("<Q", 16)
MESSAGES = b"[ perf record: Woken up 1 times to write data ]\n[ perf record: Captured and wrote 0.000 MB - ]\n"
IP_AND_TID, READ = 3, 16


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def attr(size=128, fields=IP_AND_TID, read_format=0):
    return struct.pack("<IIQQQQ", 1, size, 0, 1000, fields, read_format).ljust(size, b"\0")


def sample(rest=b""):
    return record(9, struct.pack("<QII", 0x1000, 7, 7) + rest, misc=2)


PIPE = PIPE_HEADER + record(64, attr())
COMM = record(3, struct.pack("<II8s", 7, 7, b"seven"))


def save(data):
    Path("perf.data").write_bytes(data)


def count(*arguments, **options):
    return sum(samples_by("comm", *arguments, **options).values())


def pack(data, *command):
    return run(*command, "-c", input=data, text=False).stdout


@pytest.mark.parametrize("program", ["gzip", "zstd", "xz"])
def test_compressed_files(program):
    save(OURS)
    expected = report()["events"]
    packed = pack(OURS[:999], program) + pack(OURS[999:], program)
    save(packed)
    assert report()["events"] == expected
    assert json.loads(prof("report", "--json", "-i", "-", input=packed, text=False).stdout)["events"] == expected

    packed = pack(PIPE + b"".join(record(9, struct.pack("<QII", n % 251, 7, 7), 2) for n in range(20000)), program)
    save(packed[:-6])
    assert count(status=3) > 10000
    assert f"its {program} data is cut short" in prof("report", status=3).stderr


def test_a_compressed_file_keeps_its_time(build):
    """A binary without a build-id that was written after the recording is not the one that ran."""
    path = bytes(build("split.c", "-Wl,--build-id=none"))
    burn = next(int(line.split()[0], 16) for line in run("nm", path.decode()).stdout.splitlines() if " burn" in line)
    mapping = record(1, struct.pack("<IIQQQ", 7, 7, 0x1000, 0x1000, burn) + path.ljust(256, b"\0"), misc=2)
    host = b"".join(record(80, struct.pack("<QI", bit, 68) + text.encode().ljust(68, b"\0"))
                    for bit, text in [(3, os.uname().nodename), (4, os.uname().release)])
    save(gzip.compress(PIPE + host + mapping + sample(), mtime=0))
    assert "burn" in samples_by("sym")
    os.utime("perf.data", (1e9, 1e9))
    assert "burn" not in samples_by("sym")
    save(gzip.compress(PIPE + host + mapping + sample(), mtime=10**9))
    assert "burn" not in samples_by("sym")


@needs_root
def test_a_read_only_file_of_another_user():
    save(OURS)
    os.chown("perf.data", 1234, 1234)
    os.chmod("perf.data", 0o444)
    assert "burn" in prof_as_user("report").stdout
    os.chmod("perf.data", 0o400)
    assert "burn" in prof("report").stdout
    assert "sudo" in prof_as_user("report", status=1).stderr


def tar_of(data):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("perf.data")
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


OTHER_FILES = {
    "empty": b"",
    "like text": b"hello\n",
    "zeros": bytes(4096),
    "ELF": b"\x7fELF\2\1\1" + bytes(99),
    "perf script": b"split  4242 [001] 1234.567890:     250000 cpu-clock:  55d0 burn+0x1 (/split)\n",
    "folded stacks": b"split;main;heavy;burn 75\n",
    "tar archive": gzip.compress(tar_of(OURS)),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "pprof": gzip.compress(b"\x0a\x04\x08\x01\x10\x02\x0a\x04\x08\x03\x10\x04\x12\x00"),
    "big-endian": b"2ELIFREP" + struct.pack(">Q", 104) + bytes(88),
    "little-endian": b"PERFFILE" + struct.pack(">Q", 104) + bytes(88),
    "read_format 0x400": PIPE_HEADER + record(64, attr(fields=IP_AND_TID | READ, read_format=1 << 10)),
}


@pytest.mark.parametrize("words", OTHER_FILES)
def test_other_files_are_named(words):
    save(OTHER_FILES[words])
    assert words in prof("report", status=1).stderr


def test_a_directory_and_an_endless_stream_are_refused():
    assert "directory" in prof("report", "-i", ".", status=1).stderr
    assert "zeros" in prof("report", "-i", "/dev/zero", status=1).stderr


def test_what_a_later_perf_adds_is_skipped_and_counted():
    save(PIPE_HEADER + record(64, attr(512, IP_AND_TID | 1 << 40, 1 << 10)) + record(80, struct.pack("<QQ", 99, 1))
         + (record(50, bytes(8)) + record(120) + sample(bytes(24))) * 3)
    stats = report("--stats")
    assert (stats["records"]["UNKNOWN_50"], stats["records"]["UNKNOWN_120"], stats["unknown_features"]) == (3, 3, [99])
    assert count() == 3
    warnings = str(report()["warnings"])
    assert "6 records of unknown type" in warnings and "sample_type 0x10000000000" in warnings


def test_old_event_type_records_name_events():
    save(PIPE + record(65, struct.pack("<Q8s", 0, b"ticks")) + sample())
    assert report()["events"][0]["name"] == "ticks"


def test_messages_caught_in_a_pipe_are_not_damage():
    save(b"WARNING: no kernel symbols\n" + PIPE + sample() + b"hi\n" + sample() + b"ho\n" + record(68) + MESSAGES)
    assert count() == 2


def test_messages_caught_in_our_own_pipe_are_not_damage(build):
    save(prof("record", "-o", "-", "--", build("split.c"), "0.1", stderr=subprocess.STDOUT, text=False).stdout)
    assert samples_by("sym")["burn"] > 0


def endless(records):
    """As perf writes them: in a zstd frame that has no last block. This block is stored as it is."""
    return record(81, b"\x28\xb5\x2f\xfd\0\0" + (len(records) << 3).to_bytes(3, "little") + records)


def test_each_file_of_a_directory_has_its_own_stream():
    Path("perf.data").mkdir()
    Path("perf.data/data").write_bytes(PIPE + COMM)
    for number, data in enumerate([endless(sample() * 5), record(81, b"broken"), endless(sample() * 7)]):
        Path(f"perf.data/data.{number}").write_bytes(data)
    assert samples_by("comm", status=3) == {"seven": 12}
    Path("perf.data/data.1").unlink()
    assert "lacks 1" in prof("report", status=3).stderr


def test_reading_resumes_after_damage():
    save(PIPE + sample() * 20 + bytes(4099) + sample() * 30)
    assert count(status=3) == 50
    assert "4.0 KB was skipped" in prof("report", status=3).stderr
    save(PIPE + record(81, pack(sample() * 20, "zstd")) + record(81, bytes(range(1, 99))) + sample() * 30)
    assert count(status=3) == 20
    assert "could not be read" in prof("report", status=3).stderr


@needs_perf
@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_threads_directories(build, flags):
    if "--threads" not in perf("record", "-h", status=None).stderr:
        pytest.skip("needs a perf with record --threads")
    split = build("split.c")
    perf("record", "-N", "--threads", *flags, "-e", "cpu-clock:u", "-o", "perf.data", "--",
         "sh", "-c", f"{split} .1 & {split} .1; wait")
    assert samples_by("comm") == perf_samples_by("comm")
    assert samples_by("sym")["burn"] > 0
    assert "name the directory" in prof("report", "-i", "perf.data/data", status=3).stderr


@needs_perf
@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_a_killed_perf(build, spawn, flags):
    target = spawn(build("split.c"), "60")
    recorder = spawn("perf", "record", "-N", *flags, "-m", "2", "-e", "cpu-clock:u", "-p", target.pid,
                     "-o", "perf.data", stderr=subprocess.DEVNULL)
    wait_until(lambda: Path("perf.data").exists() and Path("perf.data").stat().st_size > 8000)
    recorder.kill()
    recorder.wait()
    assert samples_by("sym", status=3).most_common(1)[0][0] == "burn"
    assert "--kallsyms" in prof("report", status=3).stderr


@needs_perf
def test_perf_stat_record_is_named():
    perf("stat", "record", "-e", "task-clock:u", "-o", "perf.data", "true")
    assert "perf stat report" in prof("report", status=1).stderr


def compressed_records(data):
    packed = pack(data, "zstd")
    return b"".join(record(81, packed[start:start + 60000]) for start in range(0, len(packed), 60000))


def sealed(content, times):
    frame = pack(content, "zstd")
    made = []
    for sequence in range(times):
        head = struct.pack("<IHHII8sHHIIIII", 81, 0, 56 + len(frame), 0x184D2A50, 40, b"PROFSEAL", 1, 1, 0, sequence,
                           len(frame), len(content), 0)
        made.append(head + struct.pack("<Q", format_reader.checksum(head, frame)) + frame)
    return PIPE + b"".join(made)


def file_with(entries, rest=b"", features=0):
    attrs = b"".join(attr() + struct.pack("<QQ", *ids) for ids in entries)
    return (b"PERFILE2" + struct.pack("<8Q", 104, 144, 104, len(attrs), 104 + len(attrs), len(sample()), 0, 0)
            + features.to_bytes(32, "little") + attrs + sample() + rest)


def file_bomb(program):
    return pack(PIPE, program) + pack(bytes(1 << 22), program) * 2500


PIECE = record(65, b"PROFDATA" + struct.pack("<IIQQ", 9, 32768, 0, 32768) + os.urandom(512).ljust(32768, b"\0"))
FALSE_SEAL = record(65, b"PROFSEAL" + struct.pack("<HHIIIIIQ", 1, 0, 0, 0, 500000, 500000, 0, 0))
BOMBS = {
    "gzip": (lambda: file_bomb("gzip"), "expands"),
    "zstd": (lambda: file_bomb("zstd"), "expands"),
    "xz": (lambda: file_bomb("xz"), "expands"),
    "zstd window": (lambda: pack(PIPE, "zstd", "-1", "--long=30"), "window"),
    "xz window": (lambda: pack(PIPE, "xz", "--lzma2=preset=0,dict=192MiB"), "window"),
    "record window": (lambda: PIPE + record(81, pack(sample(), "zstd", "-1", "--long=30")), "window"),
    "records": (lambda: PIPE + compressed_records(sample() * 400000) * 1000, "expand"),
    "names": (lambda: PIPE + compressed_records(COMM * 400000) * 1000, "mappings, tasks"),
    "blocks": (lambda: sealed(sample() * 21800, 2000), "expand"),
    "attachments": (lambda: sealed(PIECE * 15, 500), "mappings, tasks"),
    "false seals": (lambda: PIPE + FALSE_SEAL * 100000, "blocks are damaged"),
    "events": (lambda: PIPE + record(64, attr()) * 70000, "events"),
    "ids": (lambda: file_with([(0, 1 << 20)] * 1000, bytes(1 << 20)), "counters"),
    "features": (lambda: file_with([(0, 0)], struct.pack("<QQ", 0, 1 << 22) * 90 + bytes(1 << 22), 2**128 - 2**38),
                 "feature sections"),
    "extents": (lambda: pack(PIPE + record(71, struct.pack("<Q", 8)).ljust(24, b"x") * 2000000, "zstd"), "index"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", BOMBS)
def test_bombs_are_refused_under_a_memory_cap(kind):
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    make, words = BOMBS[kind]
    save(make())
    errors = run(PROF, "report", status=1, preexec_fn=confine, env={**os.environ, "TMPDIR": "."}).stderr
    assert words in errors and "prof's limit" in errors
