"""prof script, against stock perf script on the same recordings."""
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import PROF, needs_perf, needs_root, perf, prof, report, run, wait_until

pytestmark = needs_root

NAMED = re.compile(r"(?P<start>.*[0-9a-f]) (?P<name>\S+?)(?:\+0x(?P<offset>[0-9a-f]+))? \((?P<binary>[^()]*)\)")
SYSTEM = re.compile(r"\[kernel|\[vdso|/lib|/usr/|bpf_")


def explained(ours, theirs):
    """Whether two lines differ only as the manual says, and outside the workload's own functions."""
    if re.search(r"\bffff[0-9a-f]{12} ", ours) and ours.replace("([kernel.kallsyms])", "([unknown])") == theirs:
        return True
    a, b = NAMED.fullmatch(ours), NAMED.fullmatch(theirs)
    if not a or not b or a["start"] != b["start"] or a["binary"] != b["binary"]:
        return False
    if not SYSTEM.match(a["binary"]):
        return a["name"].endswith("@plt") and b["name"] == "_init"
    alias = a["offset"] == b["offset"] and "[unknown]" not in (a["name"], b["name"])
    return alias or b["offset"] == "0" or b["name"] == "[unknown]" or b["name"].endswith("@plt")


def assert_same_text(*arguments, least=10):
    ours = prof("script", *arguments).stdout.split("\n")
    theirs = perf("script", *arguments).stdout.split("\n")
    different = [(a, b) for a, b in zip(ours, theirs) if a != b and not explained(a, b)]
    assert not different, "prof: {!r}\nperf: {!r}".format(*different[0])
    assert len(ours) == len(theirs) > least
    return "\n".join(ours)


@pytest.fixture(scope="module")
def recorded(build, tmp_path_factory):
    """recorded(name) makes each recording once, and gives its path."""
    directory = tmp_path_factory.mktemp("script")
    work = ["sh", "-c", '"$0" 0.05 & "$0" 0.05; wait', build("split.c")]
    stock = ["perf", "record", "-N", "-e"]
    commands = {
        "plain": [*stock, "cpu-clock"],
        "stacks": [*stock, "cpu-clock", "-g", "--sample-cpu", "--switch-events", "-z"],
        "data": [*stock, "page-faults,cpu-clock", "-d", "-W", "--phys-data", "--data-page-size", "--code-page-size",
                 "-I", "--user-regs", "-k", "mono"],
        "leader": [*stock, "{cpu-clock,task-clock}:S"],
        "ours": [PROF, "record", "-e", "cpu-clock"],
    }

    def record(name):
        path = directory / name
        if not path.exists():
            run(*commands[name], "-o", path, "--", *([work[-1], "0.05"] if name == "leader" else work))
        return path

    return record


@needs_perf
@pytest.mark.parametrize("name, flags", [
    ("plain", ""),
    ("plain", "-F +pid,+misc,-period --ns --reltime"),
    ("plain", "-F sw:tid,time,ip --deltatime"),
    ("plain", "--show-round-events -F tid,time,ip"),
    ("plain", "--comms split --dsos split --symbols burn --time 20%-90%"),
    ("stacks", ""),
    ("stacks", "-G --show-task-events --show-mmap-events --show-switch-events --show-lost-events -F +misc"),
    ("stacks", "--max-stack 2 -F comm,pid,cpu,ip,dso"),
    ("data", ""),
    ("data", "-F event,tod,addr,data_src,weight,ip,iregs,uregs,phys_addr,data_page_size,code_page_size"),
    ("leader", ""),
    ("ours", "--force --no-inline"),
    ("ours", "-F +pid"),
    ("ours", "-G --show-task-events --show-mmap-events"),
])
def test_the_text_is_perfs(recorded, name, flags):
    assert_same_text("-i", recorded(name), *flags.split())


@needs_perf
def test_tasks_and_cpus_are_chosen_as_in_perf(recorded):
    path = recorded("stacks")
    lines = prof("script", "-i", path, "-F", "tid,cpu").stdout.splitlines()
    tid, cpu = Counter(lines).most_common(1)[0][0].split()
    text = assert_same_text("-i", path, "-F", "tid,cpu", "--pid", tid, "--tid", tid, "-C", int(cpu[1:-1]))
    assert len(set(text.splitlines())) == 1 < len(set(lines))


@needs_perf
@pytest.mark.parametrize("flags", ["", "--no-inline", "--no-inline --no-demangle", "-F +srcline"])
def test_kept_stacks_show_inlined_functions(build, flags):
    perf("record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf",
         build("inlined.cpp"), "0.05")

    def hot_frames(text):
        # perf is not reliable on mix(), which has no linkage name, nor on some of libc's functions.
        text = re.sub(r"(?<=:u: \n)\t.*\n(  .*\n)?(?=.*Mixer)", "", text)
        return re.findall(r"^.*:u: \n\t.*(?:Mixer|burn)(?:.+\n)+?.* main\+.*", text, re.M)

    ours = prof("script", *flags.split()).stdout
    assert hot_frames(ours) == hot_frames(perf("script", *flags.split()).stdout) != []
    assert (" work::mix+" in ours) == ("--no-inline" not in flags)


def test_other_stacks_show_them_on_request(build):
    prof("record", build("inlined.cpp"), "0.05")
    assert "(inlined)" not in prof("script").stdout
    assert re.search(r"work::Mixer::round\+0x\w+ \(inlined\)\n.* burn\+0x", prof("script", "--inline").stdout)


@needs_perf
def test_cpp_names_have_no_parameters(build):
    program = build("inlined.cpp", "-Dalways_inline=noinline")
    perf("record", "-N", "-o", "perf.data", "-g", "-e", "cpu-clock:u", program, "0.05")
    assert " work::mix+0x" in assert_same_text()
    assert " _ZN4workL3mixEm+0x" in assert_same_text("--no-demangle")


@needs_perf
@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_tracepoints(flags):
    run("unshare", "-m", "perf", "record", "-N", "-o", "perf.data", *flags,
        "-e", "sched:sched_process_exec,kmem:kmalloc", "sh", "-c", "ls")
    assert "sched:sched_process_exec: filename=" in assert_same_text()


@needs_perf
def test_generated_code(build):
    perf("record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", build("jit.c"), "map", "0", "hot", "run", "0", "30")
    path = Path(f"/tmp/perf-{prof('script', '-F', 'pid').stdout.split()[0]}.map")
    try:
        assert re.search(rf" hot\+0x\w+ \({path}\)", assert_same_text())
    finally:
        path.unlink()


def test_every_sample_comes_out_once_and_in_order(build):
    prof("record", "-F", "20000", "-e", "cpu-clock", "sh", "-c", '"$0" 0.3 & "$0" 0.3; wait', build("split.c"))
    text = prof("script", "--ns", "-F", "time,ip").stdout
    times = [int(time.replace(".", "")) for time in re.findall(r"([\d.]+): ", text)]
    assert times == sorted(times) and len(times) == sum(row["samples"] for row in report()["events"][0]["rows"]) > 1000
    assert run("taskset", "-c", min(os.sched_getaffinity(0)), PROF, "script", "--ns", "-F", "time,ip").stdout == text


def test_header_dump_and_standard_input(recorded):
    path = recorded("ours")
    text = prof("script", "-i", path).stdout
    header = prof("script", "-i", path, "--header-only").stdout
    assert header.startswith("# ========\n") and prof("script", "-i", path, "--header").stdout == header + text
    assert prof("script", "-i", "-", input=path.read_bytes(), text=False).stdout.decode() == text
    assert prof("script", "-i", path, "-D").stdout.count("PERF_RECORD_SAMPLE") == text.count("cpu-clock")


def test_a_name_cannot_forge_a_line(build):
    shutil.copy(build("split.c"), "a\n\tb\x1b")
    prof("record", "./a\n\tb\x1b", "0.05")
    text = prof("script", "--show-task-events", "--show-mmap-events").stdout
    assert "\na\\x0a\\x09b\\x1b " in text and "\x1b" not in text and "\n\tb" not in text


def test_a_cut_recording_is_printed_and_exits_3(recorded):
    whole = recorded("ours").read_bytes()
    Path("perf.data").write_bytes(whole[:-8])
    result = prof("script", "-F", "tid,time", status=3)
    assert result.stdout == prof("script", "-i", recorded("ours"), "-F", "tid,time").stdout and result.stderr


def test_a_closed_pipe_is_no_error(recorded, spawn):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(PROF, "script", "-i", recorded("ours"), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    wait_until(lambda: process.poll() is not None)
    assert process.returncode == 0 and b"pipe" not in process.stderr.read()


@pytest.mark.parametrize("flags, status, message", [
    ("-F insn", 2, "no field 'insn'"),
    ("-F comm,+pid", 2, "+ or -"),
    ("-F xx:comm", 2, "no event type 'xx'"),
    ("-F ip,symoff", 2, "needs 'sym'"),
    ("-F +addr", 1, "record with -d"),
    ("-s x.py", 2, "no flag -s"),
    ("-g python", 2, "no flag -g"),
    ("-d", 2, "no flag -d"),
    ("--reltime --deltatime", 2, "exclude each other"),
    ("--comms spilt", 0, "did you mean 'split'?"),
    ("--time 0,1", 0, "no sample was taken at that time"),
])
def test_refusals_and_empty_choices(recorded, flags, status, message):
    result = prof("script", "-i", recorded("ours"), *flags.split(), status=status)
    assert result.stdout == "" and message in result.stderr
