"""Many samples, threads, processes and cgroups, little memory, and much debug data."""
import json
import mmap
import os
import re
import struct
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Callable, Iterator, Optional

from inputs import COMPILE, WORKLOADS, program
from measure import Bench, Command, Cost, Figure, duration, output_of, race, require, run

REPORT = ["report", "--stdio", "--no-children", "--no-inline"]
SCRIPT = ["script", "--no-inline"]
MEGABYTE = 1 << 20


def describe(cost: Cost) -> str:
    return f"{duration(cost.seconds)}, {cost.peak_mb:.0f} MB"


def beside_perf(work: str, ours: Cost, perf: Optional[Cost] = None) -> Figure:
    if perf is None:
        return Figure(work, describe(ours), "", "")
    return Figure(work, describe(ours), f"perf {describe(perf)}", f"{perf.seconds / ours.seconds:.1f}x")


def kept(bench: Bench, name: str, make: Callable[[Path], object]) -> Path:
    path = bench.directory / name
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        make(unfinished)
        unfinished.rename(path)
    return path


def samples_by(bench: Bench, key: str, recording: Path, *flags: str, under: Command = ()) -> Counter[str]:
    report = json.loads(output_of(*under, bench.prof, "report", "--json", "-s", key, "-i", recording, *flags))
    require(report["complete"] and not report["lost_side_band"], f"{recording.name} is incomplete")
    counts: Counter[str] = Counter()
    for row in report["events"][0]["rows"]:
        counts[str(row[key])] += row["children_samples" if "--children" in flags else "samples"]
    return counts


def lines_from(*command: object) -> int:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        count = int(subprocess.check_output(["wc", "-l"], stdin=child.stdout))
    require(child.returncode == 0, f"{' '.join(map(str, command))} failed")
    return count


def repeat_samples(source: Path, target: Path, times: int) -> None:
    """Copies a recording in perf's pipe format, as if the program had gone on to do just the same again."""
    header_size, time_offset, exit_type, sample_type, round_type = 16, 24, 4, 9, 68
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data, \
            open(target, "wb") as out:
        out.write(data[:header_size])
        first_ns, last_ns = 1 << 64, 0
        for turn in range(times):
            shift_ns = turn * (last_ns + 1 - first_ns)
            at = header_size
            while at < len(data):
                kind, _, size = struct.unpack_from("IHH", data, at)
                record = bytearray(data[at:at + size])
                at += size
                if kind == sample_type:
                    time_ns, = struct.unpack_from("Q", record, time_offset)
                    first_ns, last_ns = min(first_ns, time_ns), max(last_ns, time_ns)
                    struct.pack_into("Q", record, time_offset, time_ns + shift_ns)
                if kind in (sample_type, round_type) or (turn == 0 and kind != exit_type):
                    out.write(record)


def once_and_tenfold(bench: Bench) -> tuple[Path, Path]:
    record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", 20000, "-g", "-o", "-", "--"]
    once = kept(bench, "once.data", lambda path: run([*record, program(bench, "service.cpp"), 250000, 2], path))
    return once, kept(bench, "tenfold.data", lambda path: repeat_samples(once, path, 10))


def samples(bench: Bench) -> Iterator[Figure]:
    once, tenfold = once_and_tenfold(bench)
    counts = samples_by(bench, "sym", once)
    require(samples_by(bench, "sym", tenfold) == {name: 10 * count for name, count in counts.items()},
            "ten times the samples do not give each function ten times its count")
    require(lines_from(bench.prof, *SCRIPT, "-i", tenfold) == 10 * lines_from(bench.prof, *SCRIPT, "-i", once),
            "ten times the samples do not give ten times the lines")
    for command in REPORT, SCRIPT:
        small, large = race(bench.runs, *([bench.prof, *command, "-i", path] for path in (once, tenfold)))
        time, memory = large.seconds / small.seconds, large.peak_mb / small.peak_mb
        yield Figure(f"`{command[0]}`, ten times {sum(counts.values()):,} samples", describe(large),
                     f"once {describe(small)}", f"{time:.1f}x the time, {memory:.2f}x the memory",
                     "10x and 1.5x or less", time <= 10 and memory <= 1.5)


def little_memory(bench: Bench) -> Iterator[Figure]:
    _, recording = once_and_tenfold(bench)
    size = recording.stat().st_size
    # Each thread's stack counts toward the limit.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    limited = ["taskset", "-c", cpus, "prlimit", f"--data={size // 2}"]
    for command in REPORT, SCRIPT:
        whole = [bench.prof, *command, "-i", recording]
        cost, = race(bench.runs, [*limited, *whole])
        require(lines_from(*limited, *whole) == lines_from(*whole), f"the limit changes what {command[0]} prints")
        yield beside_perf(f"`{command[0]}`, {size // MEGABYTE} MB under a data limit of half that", cost)
    require(samples_by(bench, "sym", recording, under=limited) == samples_by(bench, "sym", recording),
            "the limit changes the counts")


def read_beside_perf(bench: Bench, what: str, recording: Path, key: str) -> Iterator[Figure]:
    theirs = Counter(output_of("perf", "script", "-F", key, "-i", recording).split())
    require(samples_by(bench, key, recording) == theirs, f"perf has other counts for each {key}")
    for command in REPORT, SCRIPT:
        ours, perf = race(1, [bench.prof, *command, "-i", recording], ["perf", *command, "-i", recording])
        yield beside_perf(f"`{command[0]}`, {what}", ours, perf)


def threads(bench: Bench) -> Iterator[Figure]:
    count, work_us, period_us = 2000, 2000, 250
    crowd = program(bench, "crowd.c")
    with tempfile.TemporaryDirectory(dir=bench.directory) as directory:
        fifo, recording = Path(directory, "fifo"), Path(directory, "threads.data")
        os.mkfifo(fifo)

        def attach(*recorder: object) -> Cost:
            with subprocess.Popen([crowd, "threads", str(count), str(work_us), fifo], stdout=subprocess.PIPE) as target:
                try:
                    require(target.stdout is not None and target.stdout.readline() == b"ready\n", "crowd did not start")
                    return run([*recorder, "-q", "-e", "cpu-clock", "-c", period_us * 1000, "-p", target.pid, "--",
                                "sh", "-c", 'echo >"$0"; cat "$0"', fifo])
                finally:
                    target.kill()

        perf = attach("perf", "record", "-g", "-o", Path(directory, "perf.data"))
        ours = attach(bench.prof, "record", "--call-graph", "fp", "-o", recording)
        # A thread has an event on each CPU, and leaves part of a period behind on every one that it visits.
        busy = sum(taken >= work_us // period_us // 2 for taken in samples_by(bench, "tid", recording).values())
        require(0.99 * count <= busy <= count + 1, f"{busy} of {count} threads have their samples")
        yield beside_perf(f"`record -p`, {count:,} threads of {work_us // 1000} ms each", ours, perf)
        yield from read_beside_perf(bench, f"{count:,} threads", recording, "tid")


def processes(bench: Bench) -> Iterator[Figure]:
    count = 50000
    with tempfile.TemporaryDirectory(dir=bench.directory) as directory:
        recording = Path(directory, "processes.data")
        cost = run([bench.prof, "record", "-q", "-e", "cpu-clock", "-F", 4000, "--call-graph", "fp", "-o", recording,
                    "--", program(bench, "crowd.c"), "processes", count, 100])
        tasks = output_of(bench.prof, "script", "--show-task-events", "-F", "tid", "-i", recording)
        forks = max(Counter(re.findall(r"_FORK\(.*\):\((\d+):", tasks)).values(), default=0)  # by parent
        require(forks == count, f"{forks} of {count} forks were recorded")
        require(samples_by(bench, "sym", recording)["burn"] > 0, "the processes' own function has no samples")
        yield Figure(f"`record`, {count:,} short processes", describe(cost), "",
                     f"{duration(cost.cpu_seconds)} of its own CPU")
        yield from read_beside_perf(bench, f"{count:,} short processes", recording, "tid")


def cgroup_root() -> Path:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup" and "perf_event" in mount[3].split(",")]
    roots += [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        raise SystemExit("no cgroup hierarchy with perf_event is mounted")
    return Path(roots[0])


def cgroups(bench: Bench) -> Iterator[Figure]:
    count, pages = 200, 32
    with ExitStack() as made:
        top = Path(tempfile.mkdtemp(prefix="prof-bench-", dir=cgroup_root()))
        made.callback(top.rmdir)
        groups = [top / str(number) for number in range(1, count + 1)]
        for group in groups:
            group.mkdir()
            made.callback(group.rmdir)
        stat = ["stat", "-a", "-x,", "--log-fd", 1, "-e", "page-faults,context-switches,cpu-clock",
                "--for-each-cgroup", f"{top.name}/[0-9][0-9]*", "--"]
        counted = output_of(bench.prof, *stat, program(bench, "crowd.c"), "cgroups", *groups)
        faults = {int(number): int(value)
                  for value, number in re.findall(r"^(\d+),,page-faults,[^,]*/(\d+),", counted, re.MULTILINE)}
        require({number: value // pages for number, value in faults.items()} == {n: n for n in range(1, count + 1)},
                "the cgroups do not have the page faults that their processes took")
        ours, perf = race(bench.runs, [bench.prof, *stat, "true"], ["perf", *stat, "true"])
    yield beside_perf(f"`stat -- true`, three events in each of {count} cgroups", ours, perf)


def debug_bytes(binary: Path, without: str = "") -> int:
    sections = re.findall(r"^(\.debug_\w+) +(\d+)", output_of("size", "-A", binary), re.MULTILINE)
    return sum(int(size) for name, size in sections if name != without)


def link_giant(path: Path, least_bytes: int) -> None:
    """inlined.cpp, after many private copies of service.cpp that each run for a moment before it."""
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        source, compiled, unit = (Path(directory, name) for name in ("unit.cpp", "compiled.o", "unit.o"))
        source.write_text(f'#include "{WORKLOADS / "service.cpp"}"\n'
                          "[[gnu::constructor]] static void run() { service::serve(300, 1); }\n")
        run(["g++", "-std=c++20", *COMPILE, "-fno-gnu-unique", "-c", source, "-o", compiled])
        run(["ld", "-r", "--force-group-allocation", compiled, "-o", unit])
        run(["objcopy", "--wildcard", "--localize-symbol=*", unit])
        # The linker merges the copies' strings.
        copies = least_bytes // debug_bytes(unit, without=".debug_str") + 1
        run(["g++", *COMPILE, *[unit] * copies, WORKLOADS / "inlined.cpp", "-o", path])


def debug_data(bench: Bench) -> Iterator[Figure]:
    """Nearly every unit is sampled, which is the worst case. perf report is left out, as it is too slow."""
    giant = kept(bench, "giant", lambda path: link_giant(path, 500 * MEGABYTE))
    what = f"a binary with {debug_bytes(giant) // MEGABYTE} MB of debug data"
    with tempfile.TemporaryDirectory(dir=bench.directory) as directory:
        recording, perfs = Path(directory, "giant.data"), Path(directory, "perf.data")
        record = ["record", "-q", "-e", "cpu-clock", "-F", 2000, "--call-graph", "dwarf", "-o"]
        yield beside_perf(f"`record`, {what}", *race(1, [bench.prof, *record, recording, giant, 3],
                                                     ["perf", *record, perfs, giant, 3]))
        for recorder, path in ("prof", recording), ("perf", perfs):
            totals = samples_by(bench, "sym", path, "--children", "--inline")
            inlined = totals["work::mix"]
            require(0 < 0.95 * totals["burn"] <= inlined, f"mix() has {inlined} of burn()'s {totals['burn']} samples")
            served = sum(taken for name, taken in totals.items() if name.startswith("service::serve("))
            require(totals["service::mix(unsigned long)"] > served / 2, "the copies lack their inlined frames")
            cost, = race(bench.runs, [bench.prof, "report", "--stdio", "--inline", "-i", path])
            yield beside_perf(f"`report --inline`, {recorder}'s recording of it", cost)


CASES = {"samples": samples, "memory": little_memory, "threads": threads, "processes": processes, "cgroups": cgroups,
         "debug-data": debug_data}
