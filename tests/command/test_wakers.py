"""prof record --wall --wakers and the table of locks, against waits whose holders and wakers are known."""
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PROF, folded_counts, needs_perf, needs_root, perf, prof, report, wait_until
from python_recording import PAUSE, record_in_step

pytestmark = needs_root
MS = 1_000_000


def event_of(*arguments):
    return report(*arguments)["events"][0]


def locks_in(*arguments):
    return {lock["lock"]: lock for lock in event_of(*arguments)["locks"]}


def wakers_of(function, state, *arguments):
    """The frames from the separator on, for the waits under that function."""
    found = []
    for stack in folded_counts("--wakers", "--state", state, *arguments):
        frames = stack.split(";")
        mark = next(index for index, frame in enumerate(frames) if frame.startswith(("[woken", "[held", "[no wake")))
        if function in frames[:mark]:
            found.append(frames[mark:])
    assert found
    return found


@pytest.fixture(scope="module")
def known(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wakers")
    result = prof("record", "--wall", "--wakers", "--", build("wakers.c", "-fomit-frame-pointer"), cwd=directory)
    return directory / "perf.data", result.stdout.strip()


@pytest.fixture
def hung(build, spawn):
    process = spawn(build("wakers.c", "-fomit-frame-pointer"), "hang", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    bufsize=0)
    assert process.stdout.readline() == b"ready\n"
    wait_until(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text())
    return process


def test_each_lock_has_its_name_waits_and_holder(known):
    path, heap_lock = known
    locks = locks_in("-i", path, "--wakers")
    for name, waits, total_ms, longest_ms, waiter, holder in [
            ("cache_lock", 3, 100, 60, "look_up_price", "refresh_cache"),
            ("table+0x40", 5, 20, 4, "find_row", "rebuild_table"),
            (heap_lock, 1, 10, 10, "touch_session", "expire_session")]:
        lock = locks[name]
        assert (lock["state"], lock["waits"]) == ("lock", waits)
        assert lock["total_ns"] >= total_ms * MS
        assert longest_ms * MS <= lock["longest_ns"] <= lock["total_ns"]
        assert lock["top_waiter"]["functions"][0] == waiter
        assert lock["top_holder"] == {"by": "[held by thread wakers]", "functions": [holder, "main"],
                                      "total_ns": lock["total_ns"]}
    assert locks["cache_lock"]["longest_ns"] <= locks["cache_lock"]["total_ns"] - 40 * MS


def test_a_convoy_is_blamed_on_the_slow_holder(known):
    """Two of the three waiters are woken by another waiter, which had the lock for a moment."""
    lock = locks_in("-i", known[0], "--wakers")["convoy_lock"]
    holders = {waits["waker"]["functions"][0]: waits["total_ns"]
               for waits in event_of("-i", known[0], "--wakers", "--state", "lock")["wakers"]
               if waits["waiter"]["functions"][:1] == ["pass_through"]}
    assert lock["waits"] == 3
    assert holders.keys() == {"hold_up_convoy", "pass_through"}
    assert holders["hold_up_convoy"] >= 3 * 30 * MS


def test_conditions_and_pipes_have_whole_wakers(known):
    for waiter, state, waker in [("expect_news", "other", "announce_news"), ("expect_byte", "network", "feed_child")]:
        [frames] = wakers_of(waiter, state, "-i", known[0])
        assert frames[:2] == ["[woken by thread wakers]", "_start"]
        assert frames.index("main") < frames.index(waker) < frames.index("try_to_wake_up") == len(frames) - 2


def test_a_timer_never_blames_the_thread_that_it_interrupted(known):
    for frames in wakers_of("take_naps", "sleep", "-i", known[0]):
        assert frames[0] == "[woken by a timer]"
        assert "hrtimer_wakeup" in frames and "innocent_spin" not in frames and "main" not in frames


def test_wakers_change_no_total(known):
    plain, joined = event_of("-i", known[0]), event_of("-i", known[0], "--wakers")
    assert {key: joined[key] for key in ("samples", "period", "wall", "rows")} == \
        {key: plain[key] for key in ("samples", "period", "wall", "rows")}
    assert "wakers" not in plain and "woken by" not in prof("report", "-i", known[0]).stdout
    assert report("-i", known[0])["quality"] == report("-i", known[0], "--wakers")["quality"]


def test_the_text_and_the_page_name_the_holder(known):
    lines = prof("report", "-i", known[0], "--wakers", "--state", "lock").stdout.splitlines()
    assert any("cache_lock" in line and "refresh_cache (100%)" in line for line in lines[:24])
    tree = [line.strip(" |-") for line in lines if not line.startswith("#")]
    after_waiter = tree[tree.index("look_up_price"):]
    assert after_waiter.index("[held by thread wakers]") < after_waiter.index("refresh_cache")
    assert "held by thread wakers" in prof("report", "-i", known[0], "--wakers", "--svg").stdout


def test_locks_follow_filters_sorting_and_merging(known):
    path = known[0]
    locks = locks_in("-i", path)
    assert "cache_lock" not in locks_in("-i", path, "--comms", "wakers")
    rows = {row["lock"]: row for row in event_of("-i", path, "--sort", "lock")["rows"]}
    assert (rows["cache_lock"]["period"], rows["cache_lock"]["samples"]) == (locks["cache_lock"]["total_ns"], 3)
    Path("copy.data").write_bytes(path.read_bytes())
    twice = locks_in("--wakers", "-i", path, "copy.data")["cache_lock"]
    assert (twice["waits"], twice["longest_ns"]) == (6, locks["cache_lock"]["longest_ns"])
    assert twice["top_holder"]["functions"][0] == "refresh_cache"


@pytest.mark.parametrize("stacks", ["auto", "fp"])
def test_plain_wall_time_has_locks_whose_names_outlive_the_binary(build, stacks):
    program = Path("program").absolute()
    program.write_bytes(build("wakers.c").read_bytes())
    program.chmod(0o755)
    prof("record", "--wall", "--call-graph", stacks, "--", program)
    program.unlink()
    locks = locks_in()
    assert (locks["cache_lock"]["waits"], locks["table+0x40"]["waits"]) == (3, 5)
    assert "top_holder" not in locks["cache_lock"]
    assert "record with --wall --wakers" in prof("report", "--wakers", status=1).stderr


@pytest.mark.parametrize("target", ["process", "cgroup"])
def test_a_hang_from_before_the_start_and_a_waker_from_outside(hung, spawn, cgroups, target):
    process = hung
    chosen = ["-p", process.pid]
    if target == "cgroup":
        cgroup = cgroups.make("hung")
        (cgroups.top / "hung" / "cgroup.procs").write_text(str(process.pid))
        chosen = ["-a", "-G", cgroup]
    recorder = spawn(PROF, "record", "--wall", "--wakers", "--no-compress", *chosen, stderr=subprocess.PIPE)
    wait_until(lambda: Path("perf.data").exists() and b"cache_lock" in Path("perf.data").read_bytes())
    process.stdin.write(b"x")
    assert process.wait() == 0
    recorder.send_signal(signal.SIGINT)
    recorder.wait()

    assert locks_in("--wakers")["cache_lock"]["top_holder"]["functions"][0] == "hang"
    [frames] = wakers_of("expect_byte", "network")
    assert frames[0] == "[woken by a process outside the target]"
    assert "ksys_write" in frames and not any("Py" in frame for frame in frames)
    assert os.path.realpath(sys.executable) not in prof("script", "--show-mmap-events").stdout


def test_a_python_waker_has_its_own_frames():
    script = f"""
import os, threading, time
ends = os.pipe()
def expect(): os.read(ends[0], 1)
def deliver(): os.write(ends[1], b"x")
{PAUSE}
thread = threading.Thread(target=expect)
thread.start()
while "pipe" not in open(f"/proc/{{thread.native_id}}/wchan").read(): time.sleep(0.001)
deliver()
thread.join()
{PAUSE}"""
    record_in_step("--wall", "--wakers", "--", "/usr/bin/python3", "-S", "-c", script)
    [frames] = wakers_of("expect", "network")
    names = [frame.split()[0] for frame in frames]
    assert names.index("<module>") + 1 == names.index("deliver")


@needs_perf
def test_stock_perf_reads_the_wakers(known):
    assert "refresh_cache" in perf("script", "-i", known[0], "-F", "event,ip,sym").stdout


def test_flags_that_cannot_go_together():
    assert "needs --wall" in prof("record", "--wakers", "--", "true", status=2).stderr
    assert "--no-wakeups" in prof("record", "--wall", "--wakers", "--no-wakeups", "--", "true", status=2).stderr
