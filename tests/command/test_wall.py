"""prof record --wall, against threads that time their own waits."""
import gzip
import json
import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from harness import (PROF, folded_counts, freeze, is_blocked_in_a_call, needs_paranoid_2, needs_perf, needs_root, perf,
                     prof, prof_as_user, report, run, wait_until)

MS = 1_000_000
NO_FRAME_POINTERS = "-fomit-frame-pointer"


def own_times(result):
    return {name: int(ns) for name, ns in map(str.split, result.stdout.splitlines())}


def threads_in(*arguments, event=0, **options):
    """Each thread's nanoseconds in each state, and as "life" in all."""
    threads = report(*arguments, **options)["events"][event]["wall"]["threads"]
    assert all(sum(thread["states_ns"].values()) == thread["total_ns"] for thread in threads)
    return {thread["comm"]: {**thread["states_ns"], "life": thread["total_ns"]} for thread in threads}


def periods_by(key, *arguments):
    return Counter({row[key]: row["period"] for row in report("-s", key, *arguments)["events"][0]["rows"]})


def check_wait(thread, state, timed_ns):
    """The call that was timed may also have run, or been preempted."""
    assert timed_ns - thread["runnable"] - thread["running"] - MS <= thread[state] <= timed_ns + 0.02 * thread["life"]


def check_life(threads, name, timed):
    """The thread's own figure lacks its exit, and includes the time that its parent took to create it."""
    preempted_ns = threads[name]["runnable"] + threads["waits"]["runnable"]
    assert threads[name]["life"] == approx(timed[f"{name}.life"], rel=0.02, abs=preempted_ns)


def stolen_ns():
    return int(Path("/proc/stat").read_text().split()[8]) * 10**9 // os.sysconf("SC_CLK_TCK")


@pytest.fixture(scope="module")
def mix(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wall")
    program, before = build("waits.c", NO_FRAME_POINTERS), stolen_ns()
    result = prof("record", "--wall", "--", program, "mix", 500, cwd=directory)
    return directory / "perf.data", {**own_times(result), "stolen": stolen_ns() - before}


@pytest.fixture
def park(build, spawn):
    def start(wrap=lambda *command: command, flags=NO_FRAME_POINTERS):
        process = spawn(*wrap(build("waits.c", flags), "parked"), stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"ready\n"
        tasks = list(Path(f"/proc/{process.pid}/task").iterdir())
        wait_until(lambda: len({(task / "comm").read_text() for task in tasks}) == 5
                   and all(") S " in (task / "stat").read_text() for task in tasks))
        return process

    return start


def start_recording(spawn, *arguments):
    recorder = spawn(PROF, "record", "--wall", *arguments, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: "wall-time" in prof("report", "--json", status=None).stdout)
    return recorder


def turns_on_a_cpu(process):
    return sum(int(path.read_text().split()[2]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))


def stop(recorder):
    recorder.send_signal(signal.SIGINT)
    return recorder.communicate(timeout=60)[1]


@needs_root
def test_states_are_those_that_the_threads_timed(mix):
    path, timed = mix
    threads = threads_in("-i", path)
    for name in ("spinner", "victim", "reader", "pool"):
        check_life(threads, name, timed)
        assert threads[name]["unknown"] == threads[name]["blocked"] == 0
    for name, state in [("spinner", "sleep"), ("victim", "sleep"), ("victim", "lock"), ("reader", "network")]:
        check_wait(threads[name], state, timed[f"{name}.{state}"])
    # The CPU clock leaves out what a hypervisor steals.
    running = timed["spinner.running"]
    assert 0.98 * running < threads["spinner"]["running"] < 1.25 * running + timed["stolen"]
    assert periods_by("sym", "-i", path, "-c", "spinner")["spin"] > 0.7 * timed["spinner.running"]


@needs_root
def test_one_long_wait_outweighs_a_hundred_short_ones_and_is_under_its_caller(mix):
    path, timed = mix
    event, = report("-i", path, "-s", "sym", "--children", "-c", "victim")["events"]
    rows = {row["sym"]: row for row in event["rows"]}
    assert rows["tiny_sleeps"]["children_samples"] >= 90 > 10 > rows["take_lock"]["children_samples"]
    assert rows["take_lock"]["children_period"] == approx(timed["victim.lock"], rel=0.02)
    # The thread's few samples stand for all of its time on a CPU, wherever that was spent.
    slack_ns = 10 * MS + timed["victim.running"]
    assert rows["tiny_sleeps"]["children_period"] == approx(timed["victim.sleep"], abs=slack_ns)
    heaviest = folded_counts("-i", path, "-c", "victim", "--state", "lock").most_common(1)[0][0]
    assert re.search(r";live;victim;take_lock;.*futex.*;\[lock\]$", heaviest)


@needs_root
def test_synchronous_writes_wait_for_the_disk(mix):
    path, timed = mix
    if run("stat", "-f", "-c", "%T", path).stdout.strip() in ("tmpfs", "ramfs"):
        pytest.skip("needs a temporary directory on a disk")
    writer = threads_in("-i", path)["writer"]
    waited = writer["life"] - writer["running"] - writer["runnable"]
    assert 0.5 * waited < writer["disk"] <= timed["writer.disk"]


def test_two_busy_threads_on_one_cpu_each_wait_for_the_other(build):
    timed = own_times(prof("record", "--wall", "--", build("waits.c", NO_FRAME_POINTERS), "pinned", 400))
    threads = threads_in()
    for name in ("left", "right"):
        thread = threads[name]
        check_life(threads, name, timed)
        assert 0.98 < thread["running"] / timed[f"{name}.running"] < 1.25
        assert thread["runnable"] > 0.4 * thread["life"]
        assert thread["running"] + thread["runnable"] > 0.95 * thread["life"]


@needs_root
@pytest.mark.unsanitized
def test_the_wait_for_a_cpu_after_a_wake_up_is_what_the_scheduler_counts(build):
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("needs the scheduler's statistics")
    work = ["--", build("waits.c", NO_FRAME_POINTERS), "woken", 300]
    timed = own_times(prof("record", "--wall", *work))
    napper = threads_in()["napper"]
    # The thread may be preempted once it has read its figure.
    assert 0.9 * timed["napper.runnable"] < napper["runnable"] < napper["life"] - 19 * MS
    assert napper["sleep"] > 19 * MS
    assert re.search(r";napper;.*nanosleep.*;\[waiting for a CPU\]$",
                     folded_counts("-c", "napper", "--state", "runnable").most_common(1)[0][0])

    assert "wake-ups are not recorded" in prof("record", "--wall", "--no-wakeups", *work).stderr
    assert "wake-ups are not recorded" in prof("report").stdout
    assert "sched_wakeup" not in prof("script").stdout
    assert "has wake-ups and perf.data does not" in prof("diff").stdout


@needs_root
def test_filters_and_times_divide_the_same_whole(mix):
    path, _ = mix
    states = periods_by("state", "-i", path)
    assert periods_by("state", "-i", path, "--state", "lock,sleep") == {key: states[key] for key in ("lock", "sleep")}
    parts = [periods_by("state", "-i", path, "--time", span) for span in ("0%-30%", "30%-100%")]
    assert all(part["lock"] > 0 for part in parts)
    assert dict(parts[0] + parts[1]) == approx(dict(states), abs=100)
    cpus = periods_by("cpu", "-i", path)
    assert sum(cpus.values()) == sum(states.values())
    assert "there is no state 'locked'" in prof("report", "-i", path, "--state", "locked", status=2).stderr


@needs_root
def test_every_view_has_the_same_time(mix):
    path, _ = mix
    states = periods_by("state", "-i", path)
    whole = sum(states.values())
    text = prof("report", "-i", path).stdout
    assert f"# Wall time: {whole / 1e9:.3f} s" in text and "Warning" not in text
    assert re.search(r"^# +Time +running +runnable +lock .* Thread$", text, re.M)
    assert re.search(r"\d+:victim$", text, re.M)
    stacks = folded_counts("-i", path)
    assert sum(stacks.values()) == approx(whole / 1000, abs=1)
    assert sum(count for stack, count in stacks.items() if stack.endswith(";[sleep]")) == approx(
        states["sleep"] / 1000, abs=len(stacks))
    profile, = json.loads(prof("export", "--format", "speedscope", "-i", path).stdout)["profiles"]
    assert (profile["unit"], sum(profile["weights"])) == ("nanoseconds", whole)
    pprof = gzip.decompress(prof("export", "--format", "pprof", "-i", path, text=False).stdout)
    assert all(word in pprof for word in (b"\x04wall", b"\x05state", b"\x07network"))
    prof("report", "-i", path, "--svg", "out.svg")
    shares = re.findall(r"<title>\[lock\][^<(]* \(.*?, ([\d.]+)%\)", Path("out.svg").read_text())
    assert sum(map(float, shares)) == approx(100 * states["lock"] / whole, abs=0.2)
    annotated = json.loads(prof("annotate", "-i", path, "--json").stdout)["events"][0]["functions"]
    assert "spin" in json.dumps(annotated[0]) and "[lock]" not in json.dumps(annotated)

    prof("export", "--format", "perf", "-i", path, "-o", "plain.data")
    assert periods_by("state", "-i", path, "plain.data") == states + states


@needs_root
@needs_perf
def test_stock_perf_and_script_show_the_kernels_records(mix):
    arguments = ["script", "-i", mix[0], "--show-switch-events", "-G", "-F", "tid,time,event"]
    theirs = [line.split() for line in perf(*arguments).stdout.splitlines()]
    assert theirs == [line.split() for line in prof(*arguments).stdout.splitlines()]
    assert sum("context-switches:" in line for line in theirs) == sum("OUT" in line for line in theirs) > 100


@needs_root
@pytest.mark.parametrize("target", ["-p", "-a", "-G"])
def test_threads_that_never_switch_count_from_start_to_end(park, request, target):
    if target == "-G":
        cgroups = request.getfixturevalue("cgroups")
        name = cgroups.make("parked")
        process = park(lambda *command: cgroups.inside(name, *command))
        arguments = ["-a", "-G", name]
    else:
        process = park()
        arguments = ["-p", process.pid] if target == "-p" else ["-a", "--kernel-callchains"]
    switches = Path(f"/proc/{process.pid}/status").read_text().split("voluntary")[1:]
    started = time.monotonic_ns()
    prof("record", "--wall", *arguments, "--duration", "0.2")
    elapsed = time.monotonic_ns() - started
    assert Path(f"/proc/{process.pid}/status").read_text().split("voluntary")[1:] == switches

    chosen = ["--pid", process.pid] if target == "-a" else []
    threads = threads_in(*chosen)
    life = threads["pool"]["life"]
    assert 100 * MS < life < elapsed
    expected = {"waits": "other", "pool": "idle", "stuck": "lock", "sleeper": "sleep", "waker": "network"}
    if target == "-a":  # without user frames, one futex is like another
        expected |= {"waits": "lock", "pool": "lock"}
    assert {name: thread[expected[name]] for name, thread in threads.items()} == dict.fromkeys(expected, life)
    if target != "-a":
        assert any(re.search(r"^stuck;.*;live;take_lock;.*futex.*;\[lock\]$", stack) for stack in folded_counts())
        assert list(threads_in("--hide-idle")) == ["stuck", "waker"]


@pytest.fixture
def purposes(build, spawn):
    process = spawn(build("purposes.c", NO_FRAME_POINTERS))

    def is_blocked_for_good(task):
        named = task.name == str(process.pid) or (task / "comm").read_text() != "purposes\n"
        return named and is_blocked_in_a_call(task)

    tasks = Path(f"/proc/{process.pid}/task")
    wait_until(lambda: sum(map(is_blocked_for_good, tasks.iterdir())) == 9)
    prof("record", "--wall", "-p", process.pid, "--duration", "0.1")


@needs_root
def test_a_wait_is_named_and_judged_by_its_purpose(purposes):
    rows = report("-s", "comm,state,sym")["events"][0]["rows"]
    assert {row["comm"]: (row["state"], row["sym"]) for row in rows} == {
        "writer": ("lock", "[lock] update_row"), "stuck": ("lock", "[lock] stuck_worker"),
        "looper": ("idle", "[idle] event_loop"), "pooled": ("idle", "[idle] pool_worker"),
        "asker": ("network", "[network or pipe] ask_server"), "caller": ("other", "[other wait] wait_for_reply"),
        "purposes": ("other", "[other wait] main")}
    assert periods_by("comm", "--hide-idle").keys() == {"writer", "stuck", "asker", "caller"}
    assert periods_by("comm", "--state", "idle").keys() == {"looper", "pooled"}
    assert periods_by("comm", "--symbols", "[lock]").keys() == {"writer", "stuck"}
    assert periods_by("comm", "--symbols", "update_row").keys() == {"writer"}
    assert any(re.search(r";update_row;LockAcquire;WaitLatch;.*epoll.*;\[lock\]$", stack) for stack in folded_counts())

    text = prof("report").stdout
    assert re.search(r"^# Idle, waiting for work: .*\(33\.3%\).*\n#\n.*Waiting in\n# .* 33\.3% +2 +lock +update_row$",
                     text, re.M)
    assert re.search(r"100\.0% +3 idle threads: looper, pooled$", text, re.M)
    assert "sys_epoll_" in text and "LockAcquire" in text
    shown = re.findall(r"% .*\[\.\] (.*?) *$", text, re.M)
    assert shown[0] == "[lock] update_row" and shown[-2:] == ["[idle] pool_worker", "[idle] event_loop"]

    children = prof("report", "--children", "-g", "none").stdout
    assert "[.] update_row" in children and not re.search(r"\[k\]|WaitLatch|LockAcquire|cond_wait", children)
    assert "[.] LockAcquire" in prof("report", "--children", "--symbols", "LockAcquire").stdout
    totals = {row["sym"]: row["children_period"] for row in report("-s", "sym", "--children")["events"][0]["rows"]}
    assert totals["WaitLatch"] == totals["update_row"] + totals["event_loop"]


@needs_root
def test_a_thread_that_was_waiting_is_unwound_through_frame_pointers(park):
    """procfs does not give the frame pointer, and libc's wait need not save it."""
    prof("record", "--wall", "-p", park(flags="-fno-omit-frame-pointer").pid, "--duration", "0.1")
    assert any(re.search(r"^stuck;\w*clone\w*;.*;live;take_lock;", stack) for stack in folded_counts())
    assert not any("[cut]" in stack for stack in folded_counts())


@needs_root
def test_a_wait_from_before_the_start_ends_and_another_outlasts_the_recording(park, spawn):
    process = park()
    recorder = start_recording(spawn, "-p", process.pid)
    woken = time.monotonic_ns()
    process.stdin.write(b"x")
    process.stdin.flush()
    tasks = list(Path(f"/proc/{process.pid}/task").iterdir())
    wait_until(lambda: sum("nanosleep" in (task / "wchan").read_text() for task in tasks) == 2)
    time.sleep(0.1)
    stop(recorder)
    threads = threads_in()
    waker = threads["waker"]
    assert waker["life"] == threads["pool"]["life"] and waker["network"] > 0 and waker["unknown"] == 0
    assert 50 * MS < waker["sleep"] < time.monotonic_ns() - woken


@needs_root
def test_each_cgroup_has_its_own_threads_and_one_that_left_is_not_taken_to_wait(park, cgroups, spawn):
    outer, inner, away = (cgroups.make(name) for name in ("outer", "outer/inner", "away"))
    process = park(lambda *command: cgroups.inside(inner, *command))
    recorder = start_recording(spawn, "-a", "-G", f"{outer},{inner}")
    run(*cgroups.inside(outer, "sleep", "0.1"))
    (cgroups.root / away / "cgroup.procs").write_text(str(process.pid))
    stop(recorder)
    both, one = threads_in(event=0), threads_in(event=1)
    assert "sleep" not in one and both["sleep"]["sleep"] > 90 * MS
    assert both["stuck"]["unknown"] == one["stuck"]["unknown"] == one["stuck"]["life"] > 100 * MS


@needs_root
def test_a_delay_finds_the_children_that_are_waiting_by_then():
    # prof cannot start before the child is asleep, and the child outlasts the recording.
    script = """kill -STOP $PPID; sleep 1000 & trap "kill $!" TERM
                until read -r stat </proc/$!/stat; case $stat in *'(sleep) S'*) ;; *) false ;; esac; do :; done
                kill -CONT $PPID; wait"""
    prof("record", "--wall", "-D", 500, "--duration", "0.1", "--", "sh", "-c", script)
    threads = threads_in()
    assert threads["sleep"]["life"] == threads["sh"]["life"]
    assert threads["sleep"]["sleep"] > 0.5 * threads["sleep"]["life"]


def test_children_that_are_not_followed_are_not_taken_to_wait():
    prof("record", "--wall", "--no-inherit", "--", "sh", "-c", "sleep 0.05; true")
    assert [thread["comm"] for thread in report()["events"][0]["wall"]["threads"]] == ["sh"]


@needs_root
@pytest.mark.unsanitized
def test_lost_records_become_unknown_time_and_not_a_long_wait(build, spawn):
    process = spawn(build("waits.c", NO_FRAME_POINTERS), "pingpong", 10 ** 12)
    wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 3)
    recorder = start_recording(spawn, "-p", process.pid, "-m", 8, "--call-graph", "fp")
    freeze(recorder)
    enough_to_fill_the_ring = turns_on_a_cpu(process) + 2000
    wait_until(lambda: turns_on_a_cpu(process) > enough_to_fill_the_ring)
    time.sleep(0.3)
    recorder.send_signal(signal.SIGINT)
    recorder.send_signal(signal.SIGCONT)
    assert "lost" in recorder.communicate(timeout=60)[1]
    threads = threads_in()
    for name in ("ping", "pong", "waits"):
        assert threads[name]["unknown"] > 250 * MS and threads[name]["life"] == threads["waits"]["life"]
    assert "of the wall time is in an unknown state" in prof("report", "-g", "none").stdout


@needs_root
def test_a_missing_block_becomes_unknown_time(mix):
    data = bytearray(mix[0].read_bytes())
    whole = threads_in("-i", mix[0])
    seals = [match.start() for match in re.finditer(b"PROFSEAL", data)]
    # The seal's count of samples.
    first = next(at for at in seals if any(data[at + 28:at + 32]))
    data[first + 48] ^= 0xff
    Path("perf.data").write_bytes(data)
    threads = threads_in(status=3)
    assert threads["reader"]["unknown"] > 0
    assert all(thread[state] <= whole[name][state] for name, thread in threads.items() for state in ("lock", "sleep"))


@needs_paranoid_2
def test_an_ordinary_user_gets_durations_and_the_reason_for_no_more(build):
    result = prof_as_user("record", "--wall", "--", build("waits.c", NO_FRAME_POINTERS), "mix", 300)
    assert "waits are timed but have no stacks" in result.stderr and "will have no samples" not in result.stderr
    timed, threads = own_times(result), threads_in()
    check_life(threads, "spinner", timed)
    check_wait(threads["spinner"], "blocked", timed["spinner.sleep"])
    check_wait(threads["reader"], "blocked", timed["reader.network"])
    assert periods_by("sym", "-c", "spinner")["spin"] > 0.7 * timed["spinner.running"]
    text = prof("report").stdout
    assert text.count("waits are timed but have no stacks") == text.count("perf_event_paranoid <=") == 1
    assert "wake-ups are not recorded" in text


@pytest.mark.parametrize("flags", ["-e cpu-clock", "-e intel_pt//u", "--snapshot", "--trigger kmem_activity", "-C 0",
                                   "--per-thread", "--control fd:0", "--all-user", "--call-graph none",
                                   "--user-callchains"])
def test_what_cannot_work_is_refused(flags):
    assert f"--wall cannot go with {flags.split()[0]}" in prof("record", "--wall", *flags.split(), "true",
                                                               status=2).stderr
    assert not Path("perf.data").exists()


def test_other_recordings_have_no_states_to_choose():
    prof("record", "--", "true")
    for flags in (["--hide-idle"], ["--state", "lock"]):
        assert "record with --wall" in prof("report", *flags, status=1).stderr


@needs_root
def test_a_wait_below_an_event_loops_large_frame_is_whole(build):
    prof("record", "--wall", "--", build("event_loop.c", NO_FRAME_POINTERS))
    waits = [stack for stack in folded_counts() if re.search(r"wait_for_events;.*do_sys_poll", stack)]
    assert waits and all(re.search(r"_start;.*;main;wait_for_events;", stack) for stack in waits), waits
