"""Usage: seeds.py PROF DIRECTORY

Records workloads with prof and stock perf, and writes each fuzz target's first inputs to DIRECTORY/seeds/TARGET.
The binaries that ran are copied to their own paths under DIRECTORY/root.
"""

import gzip
import lzma
import os
import platform
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

from go_seeds import go_programs
from python_seeds import python_memories
from v8_seeds import v8_memories

WORKLOADS = Path(__file__).resolve().parent.parent / "workloads"
SAMPLE, MAPPINGS, OWN_RECORD, FIRST_TOOL_RECORD = 9, (1, 10), 65, 64
JIT_ATTACHMENT = 4
AS_IT_IS, WITH_CHECKSUMS, IN_PLAIN_BLOCKS, IN_COMPRESSED_BLOCKS = (bytes([form]) for form in range(4))

STACK_CASES = ["in_handler", "two_callers", "copies", "prologues", "vdso", "plt", "jit", "thread", "context",
               "last_call", "recursion", "on_other_stack"]
JIT_STEPS = ("map 0 first map 0 second map 3 third load 1 old run 0 10 run 1 10 load 1 new run 1 10 move 1 2 run 2 10 "
             "fork load 2 child run 2 10 run 3 10 exit").split()
COMPILER_FLAGS = [["-O2"], ["-O0"], ["-O2", "-Wl,--no-eh-frame-hdr"],
                  ["-O2", "-g1", "-fno-asynchronous-unwind-tables"],
                  ["-O2", "-g1", "-gz", "-fno-asynchronous-unwind-tables"],
                  ["-O2", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables"]]
if platform.machine() == "x86_64":
    # Gives rules with expressions, which go to libunwind.
    COMPILER_FLAGS.append(["-O2", "-mforce-drap", "-mpreferred-stack-boundary=6", "-mincoming-stack-boundary=3"])
# For the PMUs and tracepoints of the sysfs fixture.
EVENTS = ["cycles:ukhpp", "{cycles,instructions:k}:S", "cpu/event=0x3c,umask=1,edge,name='a,b',period=9/uP", "r1a8:GH",
          "cpu/mem-loads,ldlat=30,freq=99/", "cpu/by-core,umask=2/", "cpu/config=1,config1=2,config2=3,high=15/",
          "msr/tsc/,power/energy-pkg/", "uncore_imc/reads/", "uncore_imc_*/event=4/", "intel_pt/tsc=1/u\tfilter main",
          "sched:sched_switch\tprev_pid == 1\nrbd:map", "sched:*,*:m?p", "mem:0x1000/8:rw", "cpu_core/slots/",
          "cpu_atom/cycles/,cpu_core/r3c/", "L1-dcache-load-misses:D", "duration_time,user_time", "cycles/period=5/",
          "name{cs,faults}:I,cpu-clock:e"]


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def split_recording(data):
    """The first attr and the records of a file that is not compressed, without prof's seals."""
    attrs, _, offset, size = struct.unpack_from("<4Q", data, 24)
    records, end = [], offset + size
    while offset < end:
        kind, length = struct.unpack_from("<I2xH", data, offset)
        if data[offset + 8:offset + 16] != b"PROFSEAL":
            records.append((kind, data[offset:offset + length]))
        offset += length
    return data[attrs:attrs + 128], records


class Seeds:
    def __init__(self, prof, directory):
        self.prof, self.directory, self.count = prof, directory, 0
        self.perf_record = ["perf", "record", "-q", "--no-buildid-cache", "--no-bpf-event"]
        for part in ("seeds", "root", "work"):
            shutil.rmtree(directory / part, ignore_errors=True)
            (directory / part).mkdir(parents=True)

    def add(self, target, content):
        self.count += 1
        (self.directory / "seeds" / target).mkdir(exist_ok=True)
        (self.directory / "seeds" / target / str(self.count)).write_bytes(content)

    def put_in_root(self, path, content):
        copy = self.directory / "root" / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)

    def compile(self, source, name, *flags):
        program = Path(name).resolve()
        run("gcc", *flags, "-pthread", "-o", program, WORKLOADS / source)
        for path in [str(program), *run("ldd", program).decode().split()]:
            if path.startswith("/"):
                self.put_in_root(os.path.realpath(path), Path(path).read_bytes())
        return program

    def record(self, tool, flags, *command):
        start = [self.prof, "record"] if tool == "prof" else self.perf_record
        run(*start, "-o", "seed.data", "-e", "cpu-clock:u", *flags.split(), "--", *command)
        data = Path("seed.data").read_bytes()
        self.add("file", (WITH_CHECKSUMS if tool == "prof" else AS_IT_IS) + data)
        return data

    def add_records(self, data):
        attr, records = split_recording(data)
        self.add("records", attr + b"".join(record for kind, record in records[:60] if kind < FIRST_TOOL_RECORD))
        if any(kind == OWN_RECORD for kind, _ in records):
            for form in (IN_PLAIN_BLOCKS, IN_COMPRESSED_BLOCKS):
                self.add("file", form + b"".join(record for _, record in records))

    def make_recordings(self, stacks):
        command = (stacks, 0.02, "two_callers", "thread")
        for flags in ("", "-g", "--call-graph fp --sample-cpu -e faults:u", "--call-graph dwarf,512 --keep-stacks"):
            self.add_records(self.record("prof", "-F 200 --no-compress " + flags, *command))
        for compress in (gzip.compress, lzma.compress):
            self.add("file", AS_IT_IS + compress(self.record("prof", "-F 200 -g", *command)))
        for flags in ("", "-g -s -d -W --sample-cpu -I --switch-events", "-e {cpu-clock,faults}:Su --running-time",
                      "-R --call-graph dwarf,256 --buildid-mmap --data-page-size --code-page-size --transaction"):
            self.add_records(self.record("perf", "-F 200 " + flags, *command))
        self.record("perf", "-F 200 -g -z", *command)
        self.add("file", AS_IT_IS + run(*self.perf_record, "-e", "cpu-clock:u", "-F", 200, "-o", "-", "--", *command))

    def make_stacks(self, stacks):
        for case in STACK_CASES:
            size = 6144 if case in ("in_handler", "on_other_stack") else 1024
            run(self.prof, "record", "-o", "seed.data", "-e", "cpu-clock:u", "--no-compress", "--keep-stacks",
                "--call-graph", f"dwarf,{size}", "--", stacks, 0.02, case)
            attr, records = split_recording(Path("seed.data").read_bytes())
            mappings = b"".join(record for kind, record in records if kind in MAPPINGS)
            samples = [record for kind, record in records if kind == SAMPLE]
            self.add("stacks", attr + mappings + b"".join(samples[-2:]))

    def make_jit(self):
        keep_map = ["sh", 'cp "$MAP" seed.map']
        data = self.record("prof", "-F 500 -k mono --no-compress", self.compile("jit.c", "jit", "-O2"), *JIT_STEPS,
                           *keep_map)
        self.add_records(data)
        for dump in Path().glob("jit-*.dump"):
            self.add("jit", b"\1" + dump.read_bytes())
            Path(f"/tmp/perf-{dump.stem[4:]}.map").unlink(missing_ok=True)
        self.add("jit", b"\0" + Path("seed.map").read_bytes())
        for kind, record in split_recording(data)[1]:
            if kind == OWN_RECORD and struct.unpack_from("<I", record, 16) == (JIT_ATTACHMENT,):
                self.add("jit", b"\1" + record[40:])

    def make_archive(self, program):
        with zipfile.ZipFile("seed.zip", "w") as archive:
            entry = zipfile.ZipInfo("member")
            entry.extra = bytes(4096 - 30 - len(entry.filename))  # up to a page boundary
            archive.writestr(entry, program.read_bytes())
        self.add("archive", Path("seed.zip").read_bytes())

    def make(self):
        self.put_in_root("/proc/sys/kernel/hostname", b"another-host\n")
        for text in EVENTS:
            self.add("events", text.encode())
        for name in ("camlA__B.f$27_1", "camlA$$$3e_2", "__a_MOD_b", "a$uf6$..$LT$", "a.f!(int).f(int)"):
            self.add("names", name.encode())
        self.add("names", struct.pack("<4IQ5I", 5, 2, 1, 1, 99, 1, 1, 3, 0, 0))
        # A loop that calls a function, then a system call; PSB, MODE, TSC, PSBEND, TIP.PGE, TNT and TIP.PGD.
        code = bytes.fromhex("e8 04000000 75f9 0f05 c3")
        self.add("trace", bytes([len(code)]) + code + b"\x02\x82" * 8
                 + bytes.fromhex("9901 19 01000000000000 0223 71 001000000000 3c 01"))
        programs = [self.compile("stacks.c", f"stacks{index}", "-Wl,-z,noseparate-code", *flags)
                    for index, flags in enumerate(COMPILER_FLAGS)]
        for program in programs:
            self.add("cfi", program.read_bytes())
        if shutil.which("aarch64-linux-gnu-gcc"):
            run("aarch64-linux-gnu-gcc", "-O2", "-Wl,-z,max-page-size=4096", "-o", "arm", WORKLOADS / "split.c")
            self.add("cfi", Path("arm").read_bytes())
        for program in (programs[0], programs[1], programs[-1]):
            self.make_stacks(program)
        self.make_recordings(programs[1])
        self.make_jit()
        for program in go_programs():
            self.add("go", program)
        for memory in python_memories():
            self.add("python", memory)
        for version in range(3):
            self.add("hotspot", bytes([version] + [0] * 10))
        for memory in v8_memories():
            self.add("v8", memory)
        self.make_archive(programs[0])


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    seeds = Seeds(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
    # Always the same place, so that the inputs of earlier runs still find their binaries.
    os.chdir(seeds.directory / "work")
    seeds.make()


if __name__ == "__main__":
    main()
