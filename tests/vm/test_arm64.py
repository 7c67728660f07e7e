"""The cross-built prof on an arm64 kernel, with QEMU's emulated PMU. `make test-vm-arm64` builds what this needs."""
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import test_go
import test_python
from harness import PROF, WORKLOADS, needs_perf, perf_samples_by, prof, report, run, samples_by
from test_stacks import CASES, MAIN, total

CROSS = Path(PROF).parent / "arm64"
SYSROOT = CROSS / "sysroot"
COUNTERS = 7  # one of which counts only cycles
CYCLES_PER_INSTRUCTION = 4  # at 1 GHz, by the guest's -icount
LOOP = 100_000_000
PROGRAMS = {
    "loop": ("arm64_loop.c", "-static"),
    "counted": ("counted.c", "-fomit-frame-pointer"),
    "framed": ("stacks.c", "-fno-omit-frame-pointer"),
    "frameless": ("stacks.c", "-fomit-frame-pointer"),
    "tableless": ("stacks.c", "-fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables -g0"),
}
FOLDED = "--sort comm -g folded,0,caller,count --no-inline"


@pytest.fixture(scope="module")
def guest(boot, tmp_path_factory):
    programs = tmp_path_factory.mktemp("programs")
    shutil.copy(CROSS / "prof", programs)
    for name, (source, flags) in PROGRAMS.items():
        run("aarch64-linux-gnu-gcc", "-D_GNU_SOURCE", "-O2", "-g", *flags.split(), WORKLOADS / source,
            "-o", programs / name)
    go_variables = {"GOCACHE": str(tmp_path_factory.mktemp("go")), **os.environ, "GOARCH": "arm64", "CGO_ENABLED": "0"}
    run(test_go.GO, "build", "-buildvcs=false", *test_go.STRIPPED, "-o", programs / "gopher", "./stacks",
        cwd=test_go.SOURCES, env=go_variables)
    python = (SYSROOT / "usr/bin/python3").resolve()
    shutil.copy(python, programs / "python3")
    shutil.copy(test_python.PROGRAM, programs)
    (programs / "lines").write_text("\n\n")  # it waits for one before its cases, and one after
    # With -icount, every CPU's counters would count the instructions of all.
    return boot(architecture="arm64", cpus=1, memory_mb=512, programs=[programs],
                trees={f"/usr/lib/{python.name}": SYSROOT / "usr/lib" / python.name},
                library_path=[SYSROOT / "lib/aarch64-linux-gnu", SYSROOT / "usr/lib/aarch64-linux-gnu"])


def stat(guest, flags, instructions=LOOP):
    lines = guest.run(f"prof stat -j --log-fd 1 {flags} -- loop {instructions}").stdout.splitlines()
    return [json.loads(line) for line in lines]


def count(row):
    return float(row["counter-value"])


def repeated(event, times):
    return ",".join([event] * times)


def test_instructions_are_counted_exactly(guest):
    short, long = (count(stat(guest, "-e instructions:u", length)[0]) for length in (20_000_000, 60_000_000))
    assert long - short == 40_000_000
    assert 0 < short - 20_000_000 < 20_000  # libc's start and exit


def test_user_and_kernel_counts_add_up(guest):
    user, kernel, both = map(count, stat(guest, "-e '{instructions:u,instructions:k,instructions}'"))
    assert kernel > 0 and user + kernel == both


def test_an_event_is_the_same_by_any_spelling(guest):
    pmu = guest.run("cd /sys/bus/event_source/devices; echo armv8*").stdout.strip()
    rows = stat(guest, f"-e instructions:u,r8:u,inst_retired:u,{pmu}/inst_retired/u,{pmu}/event=0x8/u")
    assert len(rows) == 5 and len(set(map(count, rows))) == 1
    assert count(rows[0]) == pytest.approx(LOOP, abs=20_000)


def test_the_default_events_give_ipc_and_frequency(guest):
    rows = {row["event"]: row for row in stat(guest, "")}
    assert count(rows["cycles"]) == pytest.approx(CYCLES_PER_INSTRUCTION * count(rows["instructions"]), rel=0.001)
    assert rows["instructions"]["metric-value"] == pytest.approx(1 / CYCLES_PER_INSTRUCTION, abs=0.001)
    assert rows["instructions"]["metric-unit"] == "insn per cycle"
    assert (rows["cycles"]["metric-value"], rows["cycles"]["metric-unit"]) == (pytest.approx(1, abs=0.01), "GHz")
    assert rows["branch-misses"]["counter-value"] == "<not supported>"


@pytest.mark.parametrize("target", ["", "-a"], ids=["task", "machine"])
def test_twelve_events_on_six_counters_are_scaled(guest, target):
    rows = stat(guest, f"{target} -e {repeated('instructions:u', 12)}", 4 * LOOP)
    assert [count(row) for row in rows] == pytest.approx([4 * LOOP] * 12, rel=0.01)
    assert [row["pcnt-running"] for row in rows] == pytest.approx([50] * 12, abs=3)


def test_a_cgroups_events_are_scaled_once_cgroup2_has_a_controller(guest):
    guest.run("mkdir /cgroup; mount -t cgroup2 none /cgroup; mkdir /cgroup/web")
    command = (f"prof stat -j --log-fd 1 -a -e {repeated('instructions:u', 12)} -G web -- "
               f"sh -c 'echo $$ >/cgroup/web/cgroup.procs; exec loop {4 * LOOP}'")
    assert "echo +pids >cgroup.subtree_control" in guest.run(command, status=1).stderr
    guest.run("echo +pids >/cgroup/cgroup.subtree_control")
    counts = [count(json.loads(line)) for line in guest.run(command).stdout.splitlines()]
    assert counts == pytest.approx([4 * LOOP] * 12, rel=0.01)


def test_no_scale_shows_what_the_counters_saw(guest):
    rows = stat(guest, f"--no-scale -e {repeated('instructions:u', 12)}")
    assert [count(row) for row in rows] == pytest.approx([LOOP * row["pcnt-running"] / 100 for row in rows], rel=0.02)
    assert sum(map(count, rows)) == pytest.approx((COUNTERS - 1) * LOOP, rel=0.001)


def test_a_pinned_event_is_not_multiplexed(guest):
    pinned, *others = stat(guest, f"-e instructions:uD,{repeated('instructions:u', 10)}")
    assert pinned["pcnt-running"] == 100 and count(pinned) == pytest.approx(LOOP, abs=20_000)
    assert [row["pcnt-running"] for row in others] == pytest.approx([50] * 10, abs=5)


@pytest.mark.parametrize("target", ["", "-a"], ids=["task", "machine"])
def test_groups_that_fill_the_pmu_take_turns_whole(guest, target):
    group = f"'{{cycles,{repeated('instructions', COUNTERS - 1)}}}:u'"
    rows = stat(guest, f"{target} -e {group} -e {group}")
    assert len(rows) == 2 * COUNTERS
    for cycles, *members in (rows[:COUNTERS], rows[COUNTERS:]):
        assert cycles["pcnt-running"] == pytest.approx(50, abs=3)
        assert len({(count(row), row["event-runtime"]) for row in members}) == 1
        assert count(members[0]) == pytest.approx(LOOP, rel=0.02)
        assert count(cycles) == pytest.approx(CYCLES_PER_INSTRUCTION * count(members[0]), rel=1e-6)


@pytest.mark.parametrize("command", ["stat", "stat -a", "stat -D 1", "stat -p 1", "record", "record -a"])
def test_a_group_one_too_large_is_refused(guest, command):
    result = guest.run(f"prof {command} -e '{{{repeated('instructions', COUNTERS)}}}' -- echo ran", status=1)
    assert "does not fit in its group" in result.stderr and result.stdout == ""


def test_cache_events_are_not_supported(guest):
    events = "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,dTLB-load-misses,cache-misses,instructions:u"
    *caches, instructions = stat(guest, f"-e {events}")
    assert [row["counter-value"] for row in caches] == ["<not supported>"] * 5
    assert count(instructions) == pytest.approx(LOOP, abs=20_000)


def test_list_shows_what_this_pmu_has(guest):
    def listed(kind):
        return json.loads(guest.run(f"prof list --json {kind}").stdout)

    hardware = {name for event in listed("hw") for name in (event["name"], event.get("alias"))}
    assert {"cycles", "instructions"} <= hardware and not {"cache-misses", "branch-misses"} & hardware
    assert listed("cache") == []
    in_sysfs = guest.run("ls /sys/bus/event_source/devices/armv8*/events").stdout.split()
    assert "inst_retired" in in_sysfs
    assert sorted(event["name"].split("/")[1] for event in listed("pmu")) == sorted(in_sysfs)


def stacks_in(text):
    return Counter({stack: int(samples) for samples, stack in re.findall(r"^(\d+) (.+)$", text, re.M)})


def record(guest, flags, command):
    """Sample counts by stack, as the guest's prof reads them."""
    result = guest.run(f"prof record -o cycles.data {flags} -- {command}")
    assert "cpu-clock" not in result.stderr
    return stacks_in(guest.run(f"prof report -i cycles.data {FOLDED}").stdout)


def test_samples_are_cycles_over_the_period_and_libunwind_finds_their_caller(guest):
    counts = record(guest, "-e cycles:u -c 4000000", f"loop {LOOP}")
    expected = LOOP * CYCLES_PER_INSTRUCTION / 4_000_000
    assert total(counts, f"^{MAIN}count_down$") == pytest.approx(expected, abs=1), counts
    assert sum(counts.values()) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("target", ["", "-a"], ids=["task", "machine"])
def test_multiplexed_sampling_is_told_and_stored(guest, target):
    command = f"prof record -o turns.data {target} -c 4000000 -e {{}} -- loop {4 * LOOP}"
    assert "had a counter" not in guest.run(command.format("instructions:u")).stderr
    told = guest.run(command.format(repeated("instructions:u", 12))).stderr
    shares = [float(share) for share in re.findall(r"had a counter for only ([\d.]+)%", told)]
    assert shares == pytest.approx([50] * 12, abs=5)
    assert "had a counter for only" in guest.run("prof report -i turns.data 2>&1").stdout


def test_an_event_that_pinned_ones_crowd_out_is_named(guest):
    events = f"-e {repeated('instructions:uD', COUNTERS - 1)},inst_retired:u"
    told = guest.run(f"prof record -o starved.data -c 4000000 {events} -- loop {LOOP}").stderr
    assert re.search(r"inst_retired\S* never had a counter", told)
    assert "never had a counter" in guest.run(f"prof stat {events} -- loop {LOOP}").stderr


def test_a_recording_names_its_cpu(guest):
    midr = guest.run("cat /sys/devices/system/cpu/cpu0/regs/identification/midr_el1").stdout.strip()
    guest.run("prof record -o named.data -- true")
    header = guest.run("prof report -i named.data --header-only").stdout
    assert midr in header and f"MIDR {int(midr, 16):#010x}" in header


@pytest.mark.parametrize("program", ["framed", "frameless"])
def test_every_case_is_whole_by_default(guest, program):
    counts = record(guest, "-e cycles -F 250", f"{program} 0.2 {' '.join(CASES)}")
    expected = dict(CASES)
    if program == "frameless":
        # A frame record does not tell where its frame ends, which is where the table of jit() counts from.
        expected["jit"] = CASES["jit"].replace(MAIN, r"\[cut\];")
    for case, stack in expected.items():
        assert total(counts, f"^{stack}$") >= 10, (case, counts)
    for stack in counts:
        if re.search(r"(^|;)(leaf|nothing|all_prologue|through_plt|copy_much|copy_little)(;[^;]+)?$", stack):
            assert any(re.fullmatch(known, stack) for known in expected.values()), stack


@pytest.mark.parametrize("program", ["framed", "frameless", "tableless"])
def test_a_leaf_is_shared_between_its_two_callers(guest, program):
    # Long enough for the recorder to change to its small copy, which is a second event.
    counts = record(guest, "-e cycles -F 250", f"{program} 4 two_callers")
    heavy, light = (total(counts, f"^{MAIN}two_callers;{caller};leaf$") for caller in ("heavy", "light"))
    assert heavy + light == total(counts, "leaf$") == pytest.approx(1000, rel=0.05)
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.06)


def test_fp_mode_follows_frame_records(guest):
    counts = record(guest, "-e cycles -F 250 --call-graph fp", "framed 1 recursion")
    # A leaf makes no frame record, so the innermost descend() is missing.
    deep = total(counts, "main;recursion;only_deep;(descend;){100}leaf$")
    shallow = total(counts, "main;recursion;seen_shallow;(descend;){10}leaf$")
    assert deep + shallow == total(counts, "leaf$") > 200, counts
    assert deep / (deep + shallow) == pytest.approx(0.5, abs=0.12)


def test_kernel_frames_lead_on_to_user_frames(guest):
    counts = record(guest, "-e cycles:k -c 4000000", "counted faults 30000")
    faults = total(counts, "el0_da;.*;do_page_fault")
    assert total(counts, f"^{MAIN}(touch_pages;)?el0t_64_sync;.*;do_page_fault") >= faults - 2 > 20, counts


@pytest.mark.parametrize("flags", ["", "--call-graph fp"], ids=["auto", "fp"])
def test_the_host_reads_the_recording_alike(guest, flags):
    counts = record(guest, f"-F 250 {flags}", "framed 0.3 two_callers in_handler")
    copy = guest.copy_out("cycles.data")
    assert [event["name"] for event in report("-i", copy)["events"]] == ["cycles"]
    assert stacks_in(prof("report", "-i", copy, *FOLDED.split()).stdout) == counts
    assert total(counts, "leaf$") > 100


def test_the_host_unwinds_kept_stacks_alike_given_the_binaries(guest):
    counts = record(guest, "-e cycles:u -F 250 --keep-stacks", "frameless 0.3 two_callers in_handler")
    guest.run("tar cf root.tar /lib/ld-linux-aarch64.so.1 /lib/libc.so.6 /usr/local/bin/frameless")
    run("tar", "xf", guest.copy_out("root.tar"))
    text = prof("report", "-i", guest.copy_out("cycles.data"), "--symfs", ".", *FOLDED.split()).stdout
    assert stacks_in(text) == counts
    assert total(counts, f"^{MAIN}.*leaf$") > 100


@needs_perf
def test_stock_perf_reads_the_recording(guest):
    record(guest, "-e cycles -F 250", "framed 0.3 two_callers")
    copy = guest.copy_out("cycles.data")
    assert perf_samples_by("comm", "-i", copy) == samples_by("comm", "-i", copy) != {}


CASES_PY = "python3 /usr/local/bin/cases.py </usr/local/bin/lines"


def as_user(guest, user, command):
    return guest.run(f"echo 2 >/proc/sys/kernel/perf_event_paranoid; su {user} -c '{command}'")


def record_language(guest, arguments, user="root"):
    guest.run("rm -f language.data*")
    told = as_user(guest, user, f"prof record -o language.data {arguments}").stderr
    assert "without BPF" not in told
    return language_stacks(guest)


def language_stacks(guest):
    """As test_python.read_stacks gives them. The guest's libc is stripped, so its local functions are all `libc`."""
    stacks = Counter()
    for line in guest.run("prof export -i language.data --format folded").stdout.splitlines():
        stack, samples = re.sub(r"libc\.so\.6\+0x\w+", "libc", line).rsplit(" ", 1)
        stacks[re.sub(r" \[[^;]*\](?=;|$)", "", stack.partition(";")[2])] += int(samples)
    return stacks


def check_calls_are_whole(stacks):
    test_python.check_callers(stacks)
    assert total(stacks, f"^{test_python.MAIN}calls;repeat;serve") == total(stacks, ";serve")


def check_few_lack_frames(stacks):
    missing = total(stacks, re.escape(test_python.GAP))
    assert missing <= stacks.total() // 50, (missing, stacks.total())


def test_python_stacks_are_whole_and_in_order(guest):
    # A short-lived child's outermost frame is missing here, so that case is left to the command tests.
    cases = [case for case in test_python.CASES if case != "forked"]
    stacks = record_language(guest, f"-F 250 -- {CASES_PY} 0.3 {' '.join(cases)} {'calls ' * 6}")
    # The case of threads expects names which the guest's stripped libraries lack.
    test_python.check_cases(stacks, set(cases) - {"threads"})
    for rest in "in_first;repeat;burn", "in_second;repeat;clear;.*libffi":
        assert total(stacks, f"^{test_python.THREAD}{rest}") == total(stacks, rest) >= 20, rest
    check_calls_are_whole(stacks)
    check_few_lack_frames(stacks)
    assert total(stacks, "make_even;.*made_odd_|make_odd_;.*made_even") == 0


def test_an_ordinary_user_gets_python_frames(guest):
    # On this one slow CPU, many samples are read too late, so only the test of attaching counts them.
    check_calls_are_whole(record_language(guest, f"-F 100 -- {CASES_PY} 4.5 calls", "nobody"))


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_a_running_python_gets_frames(guest, user):
    script = f"exec {CASES_PY} 1000 calls"
    job = guest.start(f"exec su {user} -c '{script}'")
    try:
        # Its first seconds of CPU time go to imports.
        guest.wait_until(f"[ $(cut -d' ' -f14 /proc/{job.pid}/stat) -gt 400 ]")
        stacks = record_language(guest, f"-F 100 -p {job.pid} --duration 6", user)
    finally:
        job.stop()
    check_calls_are_whole(stacks)
    check_few_lack_frames(stacks)


def test_python_frames_lead_on_to_the_kernels(guest):
    script = "import os\ndef ask():\n for _ in range(300000): os.getppid()\nask()"
    stacks = record_language(guest, f'-F 250 -- python3 -c "{script}"')
    in_kernel = total(stacks, "getppid;el0t_64_sync")
    assert total(stacks, "<module>;ask;(__GI_)?_*getppid;el0t_64_sync") == in_kernel > 20, stacks.most_common(10)


def test_python_threads_that_wait_have_frames(guest):
    job = guest.start(f"exec {CASES_PY} 0 service")
    try:
        job.wait_for("ready")
        stacks = record_language(guest, f"--wall -F 100 -p {job.pid} --duration 2")
    finally:
        job.stop()
    gil = re.escape(test_python.GIL)
    for expected in "<module>;service;nap;", "Thread.run;nap;", f"Thread.run;contend;(burn;)?{gil};":
        assert total(stacks, expected), (expected, stacks.most_common(10))
    assert not total(stacks, rf"\[cut\].*;nap;|service;nap;{gil}")


def test_a_stripped_go_program_is_named_and_whole(guest):
    # The other cases run on the system stack, from which the kernel's walk does not lead back here.
    cases = ["inlined", "growth", "faults"]
    stacks = record_language(guest, f"-e cycles:u -F 250 -- gopher 0.6 {' '.join(cases)} clock")
    for case in cases:
        test_go.check(stacks, *test_go.CASES[case])
    # Go 1.19's frame pointers lead into the place that a stack has moved from, so they must not be followed.
    assert total(stacks, "clock_gettime") and not total(stacks, r"^\[cut\];.*main\.main;.*clock_gettime"), stacks
    assert total(stacks, "main.outer;main.inner")
