"""What prof asks of a simulated Intel PT, and what it stores. Stock perf is the decoder."""
import ctypes
import os
import re
import struct
from pathlib import Path

import pytest

import format_reader
from harness import PROF, needs_perf, perf, prof, run, wait_until
from simulated_pmu import DEVICES, Scenario, Simulator, intel_pt, needs_simulator, stepped
from traced_branches import Decoded

pytestmark = [needs_simulator, needs_perf]

ITRACE_START, ATTACHMENT, AUXTRACE = 12, 65, 71
TIME_TID_CPU = 1 << 1 | 1 << 2 | 1 << 7


def simulator(times=1, **options):
    scenario = Scenario(stepped())
    scenario.run(times=times)
    return Simulator(scenario, intel_pt(), **options)


def record(machine, *flags, **options):
    return machine.prof("record", "-e", "intel_pt//u", *flags, "--", *machine.command, **options)


def check_whole(machine):
    decoded = Decoded(perf)
    assert not decoded.errors
    assert decoded.taken(machine.tids[0]) == stepped().branches(0)


def stored(kind):
    """(end of its block, body) of each record of that kind."""
    return [(block.end, body) for block in format_reader.blocks(Path("perf.data").read_bytes())
            for found, _, body in format_reader.records(block.records) if found == kind]


def trace_sizes():
    return [struct.unpack_from("<Q", body)[0] for _, body in stored(AUXTRACE)]


@pytest.mark.skipif((DEVICES / "intel_pt").exists(), reason="needs a machine without Intel PT")
def test_without_the_pmu():
    assert "this machine has no Intel PT" in prof("record", "-e", "intel_pt//u", "true", status=1).stderr
    assert not Path("perf.data").exists()


@pytest.mark.parametrize("size, words", [
    ("3M", ["3M", "2M", "4M"]), ("2K", ["2048 bytes", "nearest is 4K"]), ("5000B", ["5000B", "4K", "8K"]),
    ("100", ["100 pages", "64 (256K)", "128 (512K)"]), ("0", ["0 pages", "1 (4K)"]), ("8G", ["8G", "2048M"])])
def test_a_bad_aux_size_is_told_with_its_neighbours(size, words):
    message = prof("record", "-e", "intel_pt//u", "-m", f",{size}", "true", status=2).stderr
    assert all(word in message for word in words), message


@pytest.mark.parametrize("flags, data_pages, aux_pages", [(["-m", "8,64K"], 1, 16), (["-S", "-m", ",32"], 0, 32)])
def test_the_event_asks_for_nothing_that_it_does_not_need(flags, data_pages, aux_pages):
    machine = simulator()
    machine.prof("record", "-e", "intel_pt//", *flags, "--", *machine.command)
    traces = [event for event in machine.log("open") if event["type"] == intel_pt().type]
    others = [event for event in machine.log("open") if event not in traces]
    assert traces and others
    for event in traces:
        assert event["sample_type"] == 0
        assert not any(event[flag] for flag in "sample_id_all mmap mmap2 comm task context_switch use_clockid".split())
        assert event["exclude_kernel"] and event["exclude_hv"] and event["exclude_idle"]
        maps = [(m["aux"], m["pages"], m["writable"]) for m in machine.log("mmap") if m["event"] == event["event"]]
        assert maps == [(0, data_pages, 1), (1, aux_pages, data_pages)]
    for event in others:
        assert event["mmap2"] and event["context_switch"] and event["sample_type"] & TIME_TID_CPU == TIME_TID_CPU
    check_whole(machine)


def test_a_cgroup_beside_a_sampled_event(cgroups):
    name = cgroups.make("traced")
    machine = simulator()
    machine.prof("record", "-a", "-e", "intel_pt//u", "-e", "cpu-clock", "-G", f"{name},", "--", *machine.command)
    assert {event["scope"] for event in machine.log("open") if event["type"] == intel_pt().type} == {2}
    assert "cpu-clock" in perf("script", "--no-itrace", "-F", "event").stdout
    branches = perf("script", "--itrace=b", "-F", "event,tid").stdout
    assert len(re.findall(rf"\b{machine.tids[0]} +branches", branches)) >= len(stepped().branches(0))
    assert "one Intel PT event" in record(simulator(), "-a", "-G", f"{name},{cgroups.make('other')}", status=2).stderr


def test_a_pipe_carries_the_trace():
    machine = simulator()
    piped = record(machine, "-o", "-", text=False).stdout
    for tool in (perf, prof):
        branches = tool("script", "-i", "-", "--itrace=be", "-F", "ip,addr", input=piped, text=False).stdout
        taken = [(int(a, 16), int(b, 16)) for a, b in re.findall(rb"(\w+) => +(\w+)", branches) if b"0" not in (a, b)]
        assert taken == stepped().branches(0)


def test_truncation_is_counted_stored_and_told():
    scenario = Scenario(stepped())
    for _ in range(2):
        with scenario.burst():
            scenario.run(times=100)
    machine = Simulator(scenario, intel_pt())
    told = record(machine, "-q", "-m", ",4K").stderr
    truncations = [entry for entry in machine.log("aux") if entry["flags"] & 1]
    assert len(truncations) >= 2
    assert f"truncated {len(truncations)} times" in told
    assert re.search(rf"trace truncations: +{len(truncations)}\n", prof("report", "--stats").stdout)
    assert f"truncated {len(truncations)} times" in prof("script", "--itrace=e").stderr


def test_damage_to_a_trace_is_found_and_stays_local():
    machine = simulator(times=100)
    record(machine, "-m", ",16K")
    data, sizes = Path("perf.data").read_bytes(), trace_sizes()
    assert len(sizes) > 2
    middle = stored(AUXTRACE)[1][0] + sizes[1] // 2
    for damaged, kept in [(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1:], sum(sizes) - sizes[1]),
                          (data[:middle] + data[middle + 1:], sum(sizes) - sizes[1]), (data[:middle], sizes[0])]:
        Path("damaged.data").write_bytes(damaged)
        shown = prof("report", "--stats", "-i", "damaged.data", status=3).stdout
        assert re.search(rf"AUX bytes: +{kept}\b", shown)


def test_a_killed_recorder_leaves_its_trace(spawn):
    scenario = Scenario(stepped())
    scenario.run(times=2)
    scenario.switch(0, None)
    scenario.wait_for("never")
    machine = Simulator(scenario, intel_pt())
    pid = machine.attach(spawn)
    recorder = spawn(*machine.inside(PROF, "record", "-e", "intel_pt//u", "-p", pid))
    wait_until(lambda: Path("perf.data").exists() and trace_sizes() and b"libstepped" in b"".join(
        block.records for block in format_reader.blocks(Path("perf.data").read_bytes())))
    recorder.kill()
    recorder.wait()
    assert "AUX bytes" in prof("report", "--stats", status=3).stdout
    # Without the feature sections, perf will not print a branch's target.
    sources = [int(ip, 16) for ip in perf("script", "--itrace=b", "-F", "ip").stdout.split() if ip != "0"]
    assert sources[:3] == [source for source, _ in stepped().branches(0)[:3]]


def paused_machine():
    """Thread 0 takes all its steps, and takes them again once there is a file named go."""
    scenario = Scenario(stepped())
    scenario.run()
    scenario.touch("ran")
    scenario.wait_for("go")
    scenario.run()
    return Simulator(scenario, intel_pt())


def test_the_control_channel_takes_a_snapshot(spawn):
    machine = paused_machine()
    os.mkfifo("ctl")
    os.mkfifo("ack")
    recorder = spawn(*machine.inside(PROF, "record", "-e", "intel_pt//u", "-S", "--control", "fifo:ctl,ack", "--",
                                     *machine.command))
    wait_until(Path("ran").exists)
    Path("ctl").write_text("snapshot\n")
    with open("ack") as ack:
        assert ack.readline() == "ack\n"
    assert len(trace_sizes()) == 1
    Path("go").touch()
    assert recorder.wait(30) == 0
    assert len(trace_sizes()) == 2


def test_a_tracepoint_trigger_takes_a_snapshot(spawn):
    machine = paused_machine()
    with open("told", "w") as told:
        recorder = spawn(*machine.inside(PROF, "record", "-e", "intel_pt//u", "--trigger", "sched:sched_process_exec",
                                         "--trigger-filter", 'filename ~ "*/fire-pt"', "--max-captures", 1, "--",
                                         *machine.command), stderr=told)
    wait_until(lambda: Path("ran").exists() and "armed" in Path("told").read_text())
    os.symlink("/bin/sleep", "fire-pt")
    spawn(Path.cwd() / "fire-pt", 60)  # one that had gone would have no name
    assert recorder.wait(30) == 0
    assert re.search("fired.* in fire-pt .*took a snapshot", Path("told").read_text())
    check_whole(machine)
    assert "--keep cannot go" in record(simulator(), "--trigger", "signal", "--keep", 2, status=2).stderr


def test_a_snapshot_of_a_given_size():
    record(simulator(times=100), "-S1000B")
    assert trace_sizes() == [1000]


def test_a_snapshot_names_a_thread_that_is_never_switched(spawn):
    busy = spawn("taskset", "-c", 1, "sh", "-c", "touch spinning; while :; do :; done")
    wait_until(Path("spinning").exists)
    wait_until(lambda: not Path(f"/proc/{busy.pid}/task/{busy.pid}/children").read_text())
    Simulator(Scenario(), intel_pt()).prof("record", "-e", "intel_pt//u", "-S", "-p", busy.pid, "--duration", 0.01)
    assert [struct.unpack_from("<4xI16xI", body) for _, body in stored(ITRACE_START)] == [(busy.pid, 1)]


def test_filters_become_offsets_in_the_file():
    program = stepped()
    address, size = next((int(words[0], 16), int(words[1], 16)) for words in
                         map(str.split, run("nm", "-S", program.path).stdout.splitlines()) if words[-1] == "main")
    text = re.search(r"\.text +\w+ +(\w+) (\w+)", run("readelf", "-SW", program.path).stdout)
    offset = address - int(text[1], 16) + int(text[2], 16)
    os.symlink(program.path, "link")
    machine = simulator()
    record(machine, "--filter", "filter main @ link", "--filter", f"stop 16/0x8 @ {program.library}")
    assert {entry["text"] for entry in machine.log("filter")} == {
        f"filter {offset:#x}/{size:#x}@{program.path},stop 0x10/0x8@{program.library}"}
    for bad, why in [("filter mian @ link", "no function 'mian'"),
                     ("filter main", "kernel, which is not being traced")]:
        assert why in record(simulator(), "--filter", bad, status=2).stderr


def test_the_vdso_is_stored():
    mapped = re.search(r"(\w+)-(\w+) .*\[vdso]", Path("/proc/self/maps").read_text())
    start, end = int(mapped[1], 16), int(mapped[2], 16)
    record(simulator())
    (stored_vdso,) = [body[32:][:struct.unpack_from("<I", body, 12)[0]] for _, body in stored(ATTACHMENT)
                      if body.startswith(b"PROFDATA\6")]
    assert len(stored_vdso) > 2000 and ctypes.string_at(start, end - start).startswith(stored_vdso)


def test_an_unstable_tsc_is_told():
    assert "does not follow the TSC" in record(simulator(stable_tsc=False)).stderr


@pytest.mark.parametrize("terms, flags, warns", [("mtc=0", ["-a"], True), ("mtc=0,cyc", ["-a"], False),
                                                 ("mtc=0", [], False)])
def test_a_whole_cpu_needs_fine_timestamps(terms, flags, warns):
    machine = simulator()
    result = machine.prof("record", "-e", f"intel_pt/{terms}/u", *flags, "--", *machine.command)
    assert ("wrong thread" in result.stderr) == warns
