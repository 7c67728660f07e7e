"""Runs the unchanged prof binary on a machine with PMUs that this one lacks. The C++ side is in tests/pmu.

    @needs_simulator
    def test_trace():
        program = stepped()                      # what ptrace saw a real program do
        scenario = Scenario(program)             # exec and mappings; thread 0 is then on CPU 0
        scenario.run(thread=0, cpu=0)            # all of its steps, or first= and last=
        machine = Simulator(scenario, intel_pt())
        machine.prof("record", "-e", "intel_pt//u", "--", *machine.command)
        machine.log("open")                      # also "mmap", "filter", "enable", "disable", "aux", "lost", "switch"
        program.branches(thread=0)               # the truth; machine.tids[0] is that thread's id

    def test_samples():
        pmu = Pmu("ibs_op", 11, {"format/cnt_ctl": "config:19"}, [refuse(errno.EINVAL, any_of("flags", EXCLUSIONS))])
        scenario = Scenario()
        scenario.map(path, 0x400000)
        with scenario.burst():                   # the reader gets no turn, so a small ring overflows
            scenario.sample(pmu, ip=0x401000, raw=bytes(60), times=1000)
        machine = Simulator(scenario, pmu, cpu=ZEN4)

`machine.command` is a stand-in that lends the scenario its process and thread ids, and exits when that has been played.
For -p, start it first with `machine.attach(spawn)`. Playing starts once the stand-in runs and every event of a
simulated PMU is enabled. Outside a burst, it waits for the reader, so nothing is lost however busy the machine is.

Events of the given PMUs are simulated, and so are dummy events that ask for side band. All others are real, and cannot
share a ring with these. Only user space is traced, a cgroup holds every thread, and a descriptor never hangs up.
"""
import contextlib
import errno
import functools
import hashlib
import json
import os
import platform
import signal
import sys
import tempfile
from collections import namedtuple
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import DEVICES, PROF, REPOSITORY, run, wait_until

SOURCES = REPOSITORY / "tests" / "pmu"

needs_simulator = pytest.mark.skipif(
    os.geteuid() != 0 or platform.machine() != "x86_64" or not {0, 1} <= os.sched_getaffinity(0),
    reason="the simulated PMU needs root, x86-64 and CPUs 0 and 1")

# Vendor, family, model and stepping, for /proc/cpuinfo.
SAPPHIRE_RAPIDS = ("GenuineIntel", 6, 143, 8)
ZEN4 = ("AuthenticAMD", 25, 17, 1)

# The 64-bit words of perf_event_attr, then one for the scope, which holds TASK, CGROUP or CPU_WIDE.
WORDS = {"config": 1, "sample_period": 2, "sample_type": 3, "read_format": 4, "flags": 5, "config1": 7, "config2": 8,
         "scope": 16}
TASK, CGROUP, CPU_WIDE = 1, 2, 4
FLAGS = {name: 1 << bit for bit, name in enumerate(
    "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq inherit_stat "
    "enable_on_exec task watermark precise_1 precise_2 mmap_data sample_id_all exclude_host exclude_guest "
    "exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward "
    "namespaces ksymbol bpf_event aux_output cgroup text_poke build_id".split())}
EXCLUSIONS = sum(FLAGS["exclude_" + level] for level in ("user", "kernel", "hv", "idle", "host", "guest"))


def any_of(word, mask):
    return f"{WORDS[word]} {mask} 0 0"


def equals(word, mask, value):
    return f"{WORDS[word]} {mask} 1 {value}"


def refuse(error, *conditions):
    """perf_event_open fails with `error` if all the conditions, from any_of() and equals(), hold."""
    return " ".join([str(error), *conditions])


@dataclass
class Pmu:
    name: str
    type: int
    files: dict = field(default_factory=dict)  # in its sysfs directory
    refusals: list = field(default_factory=list)
    takes_precise_cycles: bool = False  # as ibs_op does
    traces: bool = False


PT_FORMAT = {"pt": "0", "cyc": "1", "pwr_evt": "4", "fup_on_ptw": "5", "mtc": "9", "tsc": "10", "noretcomp": "11",
             "ptw": "12", "branch": "13", "mtc_period": "14-17", "cyc_thresh": "19-22", "psb_period": "24-27",
             "event": "31", "notnt": "55"}
PT_CAPS = {"max_subleaf": 1, "cr3_filtering": 1, "psb_cyc": 1, "ip_filtering": 1, "mtc": 1, "ptwrite": 1,
           "power_event_trace": 0, "event_trace": 0, "tnt_disable": 0, "topa_output": 1, "topa_multiple_entries": 1,
           "single_range_output": 1, "output_subsys": 0, "payloads_lip": 0, "num_address_ranges": 2,
           "mtc_periods": 0x249, "cycle_thresholds": 0x3f, "psb_periods": 0x3f}


def intel_pt(*refusals, **changed_caps):
    """Intel PT, which refuses what its caps rule out."""
    caps = {**PT_CAPS, **changed_caps}
    files = {"max_nonturbo_ratio": "26", "tsc_art_ratio": "208:2", "nr_addr_filters": str(caps["num_address_ranges"])}
    files.update({f"format/{name}": f"config:{bits}" for name, bits in PT_FORMAT.items()})
    files.update({f"caps/{name}": f"{value:x}" for name, value in caps.items()})
    by_cap = {"psb_cyc": 1 << 1 | 15 << 19 | 15 << 24, "mtc": 1 << 9 | 15 << 14, "ptwrite": 1 << 5 | 1 << 12,
              "power_event_trace": 1 << 4, "event_trace": 1 << 31, "tnt_disable": 1 << 55}
    allowed = 1 | 1 << 10 | 1 << 11 | 1 << 13 | sum(bits for cap, bits in by_cap.items() if caps[cap])
    invalid = [any_of("config", 2**64 - 1 - allowed), equals("config", 1 | 1 << 13, 1 << 13)]
    for cap, shift in (("mtc_periods", 14), ("cycle_thresholds", 19), ("psb_periods", 24)):
        invalid += [equals("config", 15 << shift, n << shift) for n in range(1, 16) if not caps[cap] >> n & 1]
    return Pmu("intel_pt", 10, files, [*refusals, *(refuse(errno.EINVAL, rule) for rule in invalid)], traces=True)


def built(name, sources, *flags):
    """Compiles files of tests/pmu as one. The result is kept until one of its kind there changes."""
    kin = ("*.cpp", "*.h") if sources[0].endswith(".cpp") else ("*.c",)
    texts = [path.read_bytes() for pattern in kin for path in sorted(SOURCES.glob(pattern))]
    texts += [(SOURCES / source).read_bytes() for source in sources]
    output = REPOSITORY / "build" / "pmu" / hashlib.sha1(repr((texts, flags)).encode()).hexdigest()[:12] / name
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        language = ["g++", "-std=c++20", "-xc++"] if sources[0].endswith(".cpp") else ["gcc", "-D_GNU_SOURCE", "-xc"]
        fresh = output.with_suffix(f".{os.getpid()}")
        run(*language, "-O1", "-U_FORTIFY_SOURCE", "-Wall", "-Wextra", "-Wconversion", "-Wno-sign-conversion",
            "-Werror", "-pthread", "-", "-xnone", *flags, "-o", fresh,
            input="".join(f'#include "{SOURCES / source}"\n' for source in sources))
        # Not a rename: a recording that another test is making names the first copy by its inode.
        with contextlib.suppress(FileExistsError):
            os.link(fresh, output)
        fresh.unlink()
    return output


# `count` instructions from `start`. The last is at `source`, is followed in memory by `next`, and led to `target`.
# Its kind is taken, not_taken, jump, call, indirect_jump, indirect_call, return, syscall or ptwrite.
Step = namedtuple("Step", "kind start source next target count payload")
Mapping = namedtuple("Mapping", "start end offset path")


@dataclass
class Program:
    path: Path
    library: Path
    mappings: list
    threads: list  # the Steps of each

    def branches(self, thread, first=0, last=None):
        """(from, to) of each branch that was taken and stayed in user space."""
        return [(step.source, step.target) for step in self.threads[thread][first:last]
                if step.kind not in ("not_taken", "syscall", "ptwrite")]


@functools.cache
def stepped():
    """tests/pmu/program.c, as single-stepping saw its two threads run."""
    library = built("libstepped.so", ["library.c"], "-g", "-shared", "-fPIC")
    return step_through(built("program", ["program.c"], "-g", library), library)


def step_through(path, library=None):
    mappings, threads = [], {}
    for line in run(built("stepper", ["stepper.c"], "-lcapstone"), path).stdout.splitlines():
        first, rest = line.split(None, 1)
        if first != "map":
            kind, *numbers = rest.split()
            threads.setdefault(int(first), []).append(Step(kind, *map(int, numbers)))
        elif " r-xp " in rest and ("/" in rest or "[vdso]" in rest):
            span, _, offset, _, _, name = rest.split(None, 5)
            mappings.append(Mapping(*(int(number, 16) for number in [*span.split("-"), offset]), name))
    return Program(path, library, mappings, [threads[index] for index in sorted(threads)])


class Scenario:
    """What happens on the simulated machine, in order. Threads are numbered from 0."""

    def __init__(self, program=None, threads=1, comm="program", forks=False):
        """With `forks`, each further thread is a child process."""
        self.program = program
        self.threads = len(program.threads) if program else threads
        self.lines = []
        for thread, steps in enumerate(program.threads if program else []):
            self.lines += [f"step {thread} " + " ".join(map(str, step)) for step in steps]
        self.exec(comm, program.mappings if program else [])
        self.lines += [f"fork {thread} {int(forks)}" for thread in range(1, self.threads)]

    def exec(self, comm, mappings):
        """By thread 0, on CPU 0."""
        self.lines.append(f"exec {comm}")
        for mapping in mappings:
            self.map(mapping.path, mapping.start, mapping.end - mapping.start, mapping.offset)

    def map(self, path, start, size=None, offset=0, executable=True):
        """By default the whole file. `path` may also be a name such as //anon or [heap]."""
        size = size or -(-os.path.getsize(path) // 4096) * 4096
        self.lines.append(f"map {start} {size} {offset} {int(executable)} {path}")

    def switch(self, cpu, thread):
        """Gives the CPU to a thread, which leaves any other, or with None to the idle task."""
        self.lines.append(f"switch {cpu} {-1 if thread is None else thread}")

    def run(self, thread=0, cpu=0, first=0, last=None, times=1):
        """The thread takes those of its steps, and stays on the CPU. Each further time starts with an interrupt."""
        self.switch(cpu, thread)
        first, last, _ = slice(first, last).indices(len(self.program.threads[thread]))
        self.lines.append(f"run {cpu} {first} {last} {times}")

    def migrate(self, turn=150):
        """Both threads run to their ends side by side, and change places after every `turn` steps."""
        for index, first in enumerate(range(0, max(map(len, self.program.threads)), turn)):
            for thread in (0, 1):
                self.run(thread, (thread + index) % 2, first, first + turn)

    def overflow(self, cpu=0):
        """The CPU's internal buffer overflows. The steps that the next run() skips are the ones lost."""
        self.lines.append(f"overflow {cpu}")

    def sample(self, pmu, ip, raw=b"", addr=0, weight=0, data_src=0, phys_addr=0, exact=True, thread=0, cpu=0, times=1,
               period=0x10000):
        """`raw` is what follows the u32 size, and is padded as the kernel would. An ip from 2^63 is the kernel's.
        `period` is for an event that is sampled by frequency."""
        self.switch(cpu, thread)
        self.lines.append(f"sample {cpu} {times} {pmu.type} {period} {ip} {addr} {weight} {data_src} {phys_addr} "
                          f"{int(exact)} {raw.hex()}")

    @contextlib.contextmanager
    def burst(self):
        """The reader sees nothing until the end, or until a buffer is full. Then it is given time to recover."""
        self.lines.append("burst")
        yield
        self.lines.append("recover")

    def snapshot(self):
        """Sends prof SIGUSR2, and waits until it has stopped the trace and started it again."""
        self.lines.append(f"snapshot {int(signal.SIGUSR2)}")

    def touch(self, path):
        """Tells the test how far the scenario has come."""
        self.lines.append(f"touch {Path(path).absolute()}")

    def wait_for(self, path):
        self.lines.append(f"await {Path(path).absolute()}")


STAND_IN = """
import _thread, os, sys, time
os.chdir(sys.argv[1])
for _ in range(1, int(sys.argv[2])):
    _thread.start_new_thread(time.sleep, (1000,))
with open("tids.new", "w") as tids:
    print(*sorted(os.listdir("/proc/self/task"), key=lambda tid: (int(tid) != os.getpid(), int(tid))), file=tids)
os.rename("tids.new", "tids")
deadline = time.monotonic() + 60
while os.path.exists("tids") and not os.path.exists("played"):
    if time.monotonic() > deadline:
        sys.exit("the scenario was not played to its end")
    time.sleep(0.005)
"""


class Simulator:
    """Good for one recording. Its files are in a new directory under the current one."""

    def __init__(self, scenario, *pmus, cpu=SAPPHIRE_RAPIDS, stable_tsc=True):
        self.directory = Path(tempfile.mkdtemp(prefix="pmu-", dir=Path.cwd()))
        self.command = [sys.executable, "-IS", "-c", STAND_IN, self.directory, scenario.threads]
        devices = self.directory / "devices"
        devices.mkdir()
        for name in ("software", "tracepoint", "breakpoint"):
            (devices / name).symlink_to((DEVICES / name).resolve())
        setup = [f"stable_tsc {int(stable_tsc)}"]
        for pmu in pmus:
            for name, text in {"type": pmu.type, **pmu.files}.items():
                (devices / pmu.name / name).parent.mkdir(parents=True, exist_ok=True)
                (devices / pmu.name / name).write_text(f"{text}\n")
            filters = pmu.files.get("nr_addr_filters", 0)
            setup.append(f"pmu {pmu.type} {int(pmu.traces)} {int(pmu.takes_precise_cycles)} {filters}")
            setup += [f"refuse {refusal}" for refusal in pmu.refusals]
        (self.directory / "setup").write_text("\n".join(setup) + "\n")
        (self.directory / "scenario").write_text("\n".join(scenario.lines) + "\n")
        (self.directory / "cpuinfo").write_text(
            "processor\t: 0\nvendor_id\t: {}\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: Simulated\n"
            "stepping\t: {}\n\n".format(*cpu))
        (self.directory / "log").touch()

    def inside(self, *command):
        """A command line that runs `command` on the simulated machine, under the same pid."""
        library = built("libpmu.so", sorted(path.name for path in SOURCES.glob("*.cpp")), "-shared", "-fPIC",
                        "-fvisibility=hidden", "-lipt", "-ldl")
        mounts = f'mount --bind "$0/devices" {DEVICES} && mount --bind "$0/cpuinfo" /proc/cpuinfo && exec "$@"'
        return ["unshare", "-m", "sh", "-c", mounts, self.directory, "env", f"LD_PRELOAD={library}",
                f"SIMULATED_PMU={self.directory}",
                f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0", *command]

    def prof(self, *arguments, **options):
        result = run(*self.inside(PROF, *arguments), **options)
        assert not self.log("stalled"), result.stderr
        return result

    def attach(self, spawn):
        """Starts the stand-in, and gives its pid."""
        spawn(*self.command)
        wait_until((self.directory / "tids").exists)
        return self.tids[0]

    @property
    def tids(self):
        return [int(tid) for tid in (self.directory / "tids").read_text().split()]

    def log(self, what):
        """Dictionaries, in order. Most have `event`, the id, and `type`. A call has `error`, an errno or 0.

        open: pid, cpu, aux_watermark, the names in WORDS, and those in FLAGS as booleans.
        mmap: aux, pages (without the control page), writable.    filter: text.    aux: offset, size, flags.
        lost: count.    switch: cpu, thread, time.    stalled: waiting_for.
        """
        entries = [json.loads(line) for line in (self.directory / "log").read_text().splitlines()]
        for entry in entries:
            if entry["what"] == "open":
                entry.update({name: entry["words"][index] for name, index in WORDS.items()})
                entry.update({name: bool(entry["flags"] & bit) for name, bit in FLAGS.items()})
        return [entry for entry in entries if entry["what"] == what]
