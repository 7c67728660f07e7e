"""The flight recorder under real memory pressure. The culprit is always `hog`, which first spins in prepare()."""
import re
import struct
from collections import Counter

import pytest

from harness import needs_perf, perf, prof, report

KSWAPD = "vmscan:mm_vmscan_kswapd_wake"
DIRECT = "vmscan:mm_vmscan_direct_reclaim_begin"
COMPACTION = "compaction:mm_compaction_begin"
AT_LIMIT = "vmscan:mm_vmscan_memcg_reclaim_begin"
OOM = "oom:mark_victim"
FREQUENCY = 99
PREPARE_SECONDS = 0.4


@pytest.fixture(scope="module")
def machine(boot, build):
    guest = boot(memory_mb=384, modules=["loop"], programs=[build("hog.c")],
                 kernel_arguments="transparent_hugepage=never")
    guest.run("""set -e
        echo 0 >/proc/sys/vm/compaction_proactiveness
        echo 0 >/proc/sys/vm/watermark_boost_factor
        truncate -s 4G /disk
        losetup /dev/loop0 /disk
        mount -t cgroup2 none /sys/fs/cgroup
        cd /sys/fs/cgroup
        echo +memory >cgroup.subtree_control
        mkdir tight other
        echo 24M >tight/memory.max
        echo 24M >other/memory.max""")
    return guest


class Scene:
    """Recorders and hogs in the guest, which are gone when the test ends."""

    def __init__(self, guest):
        self.guest = guest
        self.jobs = []

    def start(self, script):
        self.jobs.append(self.guest.start(script))
        return self.jobs[-1]

    def recorders(self, *flag_sets):
        """Starts one for each set of flags, and waits until all are armed."""
        jobs = [self.start(f"prof record -a -e cpu-clock --before 60 --after 0.3 --history 4M "
                           f"-o capture{len(self.jobs)} {flags}") for flags in flag_sets]
        for job in jobs:
            job.wait_for("armed")
        return jobs

    def hog(self, arguments, cgroup="."):
        return self.start(f"echo $$ >/sys/fs/cgroup/{cgroup}/cgroup.procs; hog {arguments}")

    def captures(self, recorder):
        return [self.guest.copy_out(path) for path in re.findall(r"wrote (\S+):", recorder.stderr())]

    def clear(self):
        pids = " ".join(str(job.pid) for job in self.jobs)
        self.guest.run(f"kill -KILL {pids}", status=None)
        self.guest.wait_until(f"for pid in {pids}; do [ ! -e /proc/$pid ] || exit; done")
        self.guest.run("rm -f capture*; echo 1 >/proc/sys/vm/drop_caches")


@pytest.fixture
def scene(machine):
    made = Scene(machine)
    yield made
    made.clear()


def check_culprit(capture, hog):
    """All of prepare() came before the trigger, so the capture must have it there, named and with its callers."""
    whole = report("-i", capture)
    assert whole["complete"]
    before = ["--time", f",{whole['trigger']['time_ns'] / 1e9:.9f}"]
    lines = prof("script", "-i", capture, *before, "--pid", hog.pid, "-F", "comm,ip,sym").stdout.split("\n\n")
    stacks = Counter((words[0], *words[2::2]) for words in map(str.split, lines) if words)
    prepared = sum(count for stack, count in stacks.items() if stack[:3] == ("hog", "prepare", "main"))
    # An emulated CPU that the host has set aside misses ticks.
    assert 2 < prepared < PREPARE_SECONDS * FREQUENCY * 1.5, stacks
    seen_by_perf = perf("script", "-i", capture, *before, "-G", "-F", "pid").stdout.split()
    assert seen_by_perf.count(str(hog.pid)) == stacks.total()
    return whole["trigger"]


def check_triggers(scene, hog_arguments, triggers, cgroup="."):
    """Runs a hog under a recorder for each trigger. Each must fire from one of its sources, and catch the hog."""
    recorders = scene.recorders(*(f"--trigger {trigger} --max-captures 1" for trigger in triggers))
    hog = scene.hog(hog_arguments, cgroup)
    for recorder in recorders:
        recorder.wait_for("fired")
    hog.stop("KILL")
    for recorder, (trigger, sources) in zip(recorders, triggers.items()):
        recorder.wait()
        [capture] = scene.captures(recorder)
        fired = check_culprit(capture, hog)
        assert fired["name"] == trigger and fired["source"] in sources


@needs_perf
def test_kswapd_and_direct_reclaim(scene):
    # Filling the page cache is slow under emulation, so the hog leaves it little room.
    nearly_all = "$(awk '/MemFree/ { print int($2 / 1024) - 48 }' /proc/meminfo)"
    check_triggers(scene, f"{nearly_all} read /dev/loop0",
                   {KSWAPD: [KSWAPD], DIRECT: [DIRECT], "kmem_activity": [KSWAPD, DIRECT]})


@needs_perf
def test_compaction(scene):
    check_triggers(scene, "1 compact", {COMPACTION: [COMPACTION], "kmem_activity": [COMPACTION]})


@needs_perf
def test_reclaim_at_a_limit_and_psi(scene):
    check_triggers(scene, "16 read /dev/loop0",
                   {AT_LIMIT: [AT_LIMIT], "kmem_activity": [AT_LIMIT], "psi:memory:5ms/1s": ["/proc/pressure/memory"]},
                   cgroup="tight")


@needs_perf
def test_the_recorder_outlives_a_global_oom_and_captures_the_victim(scene):
    [recorder] = scene.recorders("--trigger oom")
    hog = scene.hog("1 grow")
    hog.wait(status=128 + 9)
    log = scene.guest.run("dmesg").stdout
    anon_kb = int(re.search(rf"Out of memory: Killed process {hog.pid} .*anon-rss:(\d+)kB", log)[1])
    recorder.wait_for("wrote")
    assert recorder.running()
    [capture] = scene.captures(recorder)
    fired = check_culprit(capture, hog)
    said = re.match(rf"killing hog \(pid {hog.pid}\) with ([\d.]+) MB anonymous", fired["detail"])
    assert fired["source"] == OOM and said, fired
    assert float(said[1]) == pytest.approx(anon_kb / 1024, abs=1)
    recorder.stop(status=0)


def test_a_storm_gives_one_capture_for_each_cooldown_and_the_report_names_its_cause(scene):
    cooldown = 3
    [recorder] = scene.recorders(f"--trigger kmem_activity -F 399 --cooldown {cooldown} --max-captures 3")
    hog = scene.hog("16 read /dev/loop0", "tight")
    said = recorder.wait().stderr
    hits = int(re.search(r"^max (\d+)", scene.guest.read("/sys/fs/cgroup/tight/memory.events"), re.M)[1])
    captures = scene.captures(recorder)
    times = [report("-i", capture)["trigger"]["time_ns"] / 1e9 for capture in captures]
    assert hits > 100 and len(times) == said.count("fired") == 3
    assert all(later - earlier >= cooldown for earlier, later in zip(times, times[1:]))

    text = prof("report", "-i", captures[-1], "-g", "none").stdout.partition("# Quality")[0]
    who = rf"hog \(pid {hog.pid}\)"
    assert re.search(rf"^# Grew: .*: {who} \+1[67]\.\d MB", text, re.M), text
    assert re.search(rf"^# Stalled: .*\n# +{who}.* in reclaim at a cgroup's limit", text, re.M), text
    assert re.search(r"^# Cgroups: /tight: .* 24.0 MB limit.* at a limit [\d,]+ times", text, re.M), text


def test_a_cgroup_at_its_limit_fires_only_its_own_recorder(scene):
    flags = "--trigger kmem_activity --trigger psi:memory:5ms/1s --trigger oom --max-captures 1"
    guilty, innocent = scene.recorders(f"-G tight {flags}", f"-G other {flags}")
    scene.hog("16 read /dev/loop0", "tight")
    guilty.wait()
    scene.hog("1 grow", "tight").wait(status=128 + 9)
    assert len(scene.captures(guilty)) == 1
    assert "fired" not in innocent.stderr()

    hog = scene.hog("16 read /dev/loop0", "other")
    assert f"in hog (pid {hog.pid})" in innocent.wait().stderr


def probes(guest, tracepoints):
    """Whether each tracepoint's static key is on, from the kernel's memory: tracefs does not show perf's users."""
    def read(offset, size):
        return guest.run(f"dd if=/proc/kcore bs={size} count=1 skip={offset} iflag=skip_bytes", text=False).stdout

    header = read(0, 4096)
    (table,), (count,) = struct.unpack_from("<Q", header, 32), struct.unpack_from("<H", header, 56)
    segments = [struct.unpack_from("<8xQQ8xQ", header, table + 56 * index) for index in range(count)]
    names = " ".join(f"-e __tracepoint_{name.split(':')[1]}" for name in tracepoints)
    keys = [int(line.split()[0], 16) + 8 for line in guest.run(f"grep -Fw {names} /proc/kallsyms").stdout.splitlines()]
    offsets = [offset + key - start for key in keys for offset, start, size in segments if start <= key < start + size]
    assert len(offsets) == len(tracepoints)
    return lambda: [read(offset, 4) != bytes(4) for offset in offsets]


def test_a_quiet_guest_gives_no_capture_and_kill_9_leaves_nothing_enabled(scene):
    enabled = probes(scene.guest, [KSWAPD, DIRECT, COMPACTION, AT_LIMIT, OOM])
    [recorder] = scene.recorders("--trigger kmem_activity --trigger psi:memory --trigger oom")
    # Busy, for longer than PSI's window, but with memory to spare.
    scene.guest.run("hog 16; sleep 2")
    assert all(enabled())
    scene.guest.run("pidof psimon")

    assert "fired" not in recorder.stop("KILL", status=128 + 9).stderr
    assert scene.guest.run("ls").stdout == ""
    assert not any(enabled())
    scene.guest.wait_until("! pidof psimon")
