"""Queries of an agent's folder. Each file is one second at a rate that gives it the samples of a minute at 19 Hz."""
import ctypes
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Iterator

from measure import Bench, Figure, duration, fraction, output_of, race, require, run

SAMPLES_IN_A_FILE = 2300
HOUR, DAY = 60, 1440
STAMP = "%Y%m%dT%H%M%S.%f"
CLOCK_FEATURE = struct.pack("<BBII", 29, 24, 1, 1)  # its bit and size, then its version and CLOCK_MONOTONIC
SCRIPT = "import json, re\nwhile True: re.findall(r'\\d+', json.dumps(sorted(map(str, range(9999)))))"
NODE = "for (;;) JSON.parse(JSON.stringify(Array.from({length: 9999}, (_, i) => ({i, s: String(i)})).sort()))"
CHURN = "while :; do echo '#include <stdio.h>' | cc -O2 -xc -c - -o /dev/null; ls -l /usr/bin | sort | gzip; done"

ZSTD = ctypes.CDLL("libzstd.so.1")
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
XXH3.restype = ctypes.c_uint64


def checksum(first: bytes, second: bytes) -> bytes:
    return struct.pack("<Q", XXH3(second, len(second), XXH3(first, len(first), 0)))


def shifted(data: bytes, seconds: int) -> bytes:
    """The recording in the pipe layout, that much later by the wall clock. See Documentation/file-format.md."""
    preamble = b"PERFILE2" + struct.pack("<Q", 16)
    parts = [preamble]
    end = 0
    while (seal := data.find(b"PROFSEAL", end)) >= 0:
        version, flags, recording, sequence, payload, size, samples = struct.unpack_from("<HHIIIII", data, seal + 8)
        start = seal - (16 if flags & 1 else 8)
        end = start + struct.unpack_from("<H", data, start + 6)[0] + (0 if flags & 1 else payload)
        content = data[end - payload:end]
        if flags & 1:
            room = ctypes.create_string_buffer(size)
            ZSTD.ZSTD_decompress(room, ctypes.c_size_t(size), content, ctypes.c_size_t(payload))
            content = room.raw
        if content[8:20] == b"PROFDATA\2\0\0\0":
            content = content[:-16] + bytes(8) + checksum(preamble, b"")
        elif b"PROFDATA\1\0\0\0" in content:
            at = content.index(CLOCK_FEATURE) + len(CLOCK_FEATURE)
            wall_ns, = struct.unpack_from("<Q", content, at)
            content = content[:at] + struct.pack("<Q", wall_ns + seconds * 10 ** 9) + content[at + 8:]
        else:
            parts.append(data[start:end])
            continue
        head = struct.pack("<IHH8sHHIIIII", 65, 0, 48, b"PROFSEAL", version, flags & ~1, recording, sequence,
                           size, size, samples)
        parts += [head, checksum(head, content), content]
    return b"".join(parts)


def record_hour(bench: Bench, folder: Path) -> None:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    programs = [[sys.executable, "-c", SCRIPT], ["sh", "-c", CHURN]]
    if shutil.which("node"):
        programs.append(["node", "--perf-basic-prof", "-e", NODE])
    busy = [subprocess.Popen(["taskset", "-c", cpus, *program], stdout=subprocess.DEVNULL, cwd=bench.directory,
                             start_new_session=True) for program in programs]
    try:
        run([bench.prof, "agent", "--dir", folder, "-C", cpus, "-F", SAMPLES_IN_A_FILE // 2, "--every", "1s",
             "--duration", HOUR + 2])
    finally:
        for process in busy:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def repeat(intervals: list[Path], count: int, folder: Path) -> None:
    """Fills the folder with copies of the intervals, each round before the last."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index in range(count):
        source = intervals[index % len(intervals)]
        seconds = (index // len(intervals) - count // len(intervals)) * len(intervals)
        _, stamp, agent, _ = source.name.split("-")
        start = datetime.strptime(stamp[:-1], STAMP) + timedelta(seconds=seconds)
        name = f"prof-{start.strftime(STAMP)[:-3]}Z-{agent}-{index}.data"
        (folder / name).write_bytes(shifted(source.read_bytes(), seconds))


def queries(bench: Bench) -> Iterator[Figure]:
    real = bench.directory / "history"
    if not real.exists():
        record_hour(bench, real)
    intervals = sorted(real.glob("prof-*.data"))[1:-1][:HOUR]
    samples = [int(json.loads(output_of(bench.prof, "report", "--stats", "--json", "-i", path))["samples"])
               for path in intervals]
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    peaks = []
    for name, count, most_seconds in ("an hour", HOUR, 1), ("a day", DAY, 10):
        folder = bench.directory / "history-copies"
        repeat(intervals, count, folder)
        expected = sum(samples[index % len(samples)] for index in range(count))
        answer = json.loads(output_of(bench.prof, "report", "--json", "-s", "comm", "-i", folder))
        found = answer["events"][0]["samples"]
        require(found == expected, f"{name} has {expected} samples, and its report {found}")
        cost, = race(bench.runs, ["taskset", "-c", cpus, bench.prof, "report", "--stdio", "-i", folder])
        shutil.rmtree(folder)
        peaks.append(cost.peak_mb)
        yield Figure(f"`report`, {name} of an agent's folder", duration(cost.seconds), "", f"{expected:,} samples",
                     f"{most_seconds} s or less", cost.seconds <= most_seconds)
    yield fraction("its peak memory, a day of the same stacks", peaks[1], peaks[0], "MB", 1.5, "an hour")
