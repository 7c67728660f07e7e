"""Targets that are sampled through whole CPUs: all of the target is in the recording, and nothing of anything else."""
import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (PROF, freeze, let_run, needs_paranoid_2, needs_perf, needs_root, perf, perf_samples_by, prof,
                     prof_as_user, report, run, samples_by, wait_until, while_running)

pytestmark = needs_root
SECRET = "not-yours"


@pytest.fixture
def busy(build):
    return build("busy.c")


@pytest.fixture
def neighbour(busy, spawn):
    """Starts programs with a telling name, which compute and sleep, for as long as the test runs."""
    shutil.copy(busy, SECRET)
    script = f'{{ while ./{SECRET} spin 20; do sleep 0.02; done; }} >/dev/null'
    process = spawn("sh", "-c", script, start_new_session=True)
    yield
    os.killpg(process.pid, signal.SIGKILL)


def start_recorder(spawn, *arguments):
    recorder = spawn(PROF, "record", "-q", "--no-compress", *arguments)
    wait_until(Path("perf.data").exists)
    return recorder


def stop(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0


def near(samples, cpu_us):
    """A timer goes by the wall clock, so it also samples time that a hypervisor takes."""
    return 0.75 * cpu_us / 1000 - 10 < samples < 2 * cpu_us / 1000 + 10


def assert_private():
    assert SECRET.encode() not in Path("perf.data").read_bytes()


@needs_perf
def test_a_command_has_its_children_and_nothing_else(busy, neighbour):
    script = f"{busy} spin 150 & {busy} spin 150; wait"
    used = sum(map(int, prof("record", "--no-compress", "sh", "-c", script).stdout.split()))
    counts = samples_by("comm")
    assert set(counts) <= {"sh", "busy"} and near(counts["busy"], used)
    assert perf_samples_by("comm") == counts
    assert "inherit" not in perf("evlist", "-v").stdout
    assert_private()


def test_threads_shorter_than_a_period_have_their_samples(busy):
    done = prof("record", busy, "starts", 1000, 300)
    assert near(samples_by("comm")["busy"], int(done.stdout)) and "no samples" not in done.stderr


@pytest.mark.parametrize("flag, names", [("-p", {"busy", "second"}), ("-t", {"busy"})])
def test_attaching_takes_the_process_or_the_thread(busy, spawn, neighbour, flag, names):
    target = spawn(busy, "pair", 200, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 2)
    recorder = start_recorder(spawn, flag, target.pid)
    target.communicate(b"\n")
    assert recorder.wait() == 0
    counts = samples_by("comm")
    assert set(counts) == names and all(near(count, 200_000) for count in counts.values())
    assert_private()


def test_without_inheritance_children_are_left_out(busy):
    prof("record", "-i", "--no-compress", "sh", "-c", f"cp {busy} {SECRET}; ./not-* spin 200; exec {busy} spin 100")
    assert set(samples_by("comm")) <= {"sh", "busy"} and near(samples_by("comm")["busy"], 100_000)


@pytest.mark.parametrize("flags", [[], ["-e", "page-faults"], ["-F", 9000]])
def test_attaching_takes_no_more_descriptors_than_perf(busy, spawn, flags):
    threads, cpus = 100, os.cpu_count()
    target = spawn(busy, "idle", threads, stdout=subprocess.PIPE)
    target.stdout.readline()
    most = (threads + 10) * cpus + 80
    run("setpriv", "--bounding-set", "-sys_resource", PROF, "record", *flags, "-p", target.pid, "--",
        *while_running(target, 0.1), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (most, most)))
    assert "page-faults" in flags or samples_by("sym")["compute"] > 0


@pytest.mark.parametrize("flags", [[], ["--per-task"], ["--wall"]])
def test_a_cgroup_recording_has_nothing_from_outside(busy, spawn, cgroups, neighbour, flags):
    web = cgroups.make("web")
    cgroups.make(SECRET)
    recorder = start_recorder(spawn, "-a", "-G", web, *flags)
    cgroups.make(SECRET + "-either")
    used = int(run(*cgroups.inside(cgroups.make("web/worker"), busy, "spin", 200)).stdout)
    stop(recorder)
    assert near(samples_by("sym")["compute"], 0.9 * used)
    assert "/" + web + "/worker" in samples_by("cgroup")
    assert_private()


@pytest.mark.parametrize("started", ["before", "after"])
def test_a_process_that_moves_into_the_cgroup_is_named(busy, spawn, cgroups, started):
    web = cgroups.make("web")
    if started == "before":
        target = spawn(busy, "idle", 1, stdout=subprocess.PIPE)
        target.stdout.readline()
    recorder = start_recorder(spawn, "-a", "-G", web)
    if started == "before":
        (cgroups.root / web / "cgroup.procs").write_text(str(target.pid))
        let_run(target, 0.05)
    else:
        run(busy, "join", cgroups.root / web / "cgroup.procs", 20)
    stop(recorder)
    counts = samples_by("sym")
    assert set(samples_by("comm")) == {"busy"} and counts["compute"] > counts.total() / 2
    assert started == "before" or counts.total() < 60


@needs_perf
def test_each_cgroup_gets_its_own_samples_from_one_event(busy, cgroups):
    web, db = cgroups.make("web"), cgroups.make("db")
    top = str(Path(web).parent)
    script = "; ".join(shlex.join(map(str, cgroups.inside(name, busy, "spin", ms)))
                       for name, ms in [(web, 300), (db, 100)])
    # A slow build cannot unwind the stacks of a whole busy machine as fast as they come.
    prof("record", "-a", "--call-graph", "none", "--for-each-cgroup", f"{web},{db},{top},",
         "sh", "-c", script + f"; {busy} spin 100")
    web_count, db_count, top_count, machine_count = (event["samples"] for event in report()["events"])
    assert near(web_count, 300_000) and near(db_count, 100_000)
    assert top_count == web_count + db_count and machine_count > top_count + 50
    assert perf_samples_by("comm").total() == 2 * top_count + machine_count


def test_a_cgroup_that_is_made_again_is_followed(busy, spawn, cgroups):
    web = cgroups.make("web")
    recorder = start_recorder(spawn, "-a", "-G", web)
    (cgroups.root / web).rmdir()
    cgroups.make("web")
    used = int(run(*cgroups.inside(web, busy, "spin", 200)).stdout)
    stop(recorder)
    assert near(samples_by("cgroup")["/" + web], used)
    said = prof("report").stdout
    assert said.count(f"cgroup '{web}' was made again") == 1 and "CPU time are missing" not in said


def test_a_cgroup_is_found_from_inside_a_cgroup_namespace(busy, cgroups):
    script = (f"mkdir m; mount -t cgroup2 none m; umount -l {cgroups.root}; mkdir m/web; {PROF} record -a -G web sh -c "
              f"'{busy} spin 100; mkdir m/web/new; mkdir m/web/brief; "
              f'(echo 0 >m/web/brief/cgroup.procs; exec {busy} spin 10); rmdir m/web/brief; '
              f"echo $$ >m/web/new/cgroup.procs; exec {busy} spin 200'")
    if not (cgroups.root / "cgroup.controllers").exists():
        pytest.skip("needs perf_event in cgroup2")
    run(*cgroups.inside(cgroups.make("container"), "unshare", "-Cm", "sh", "-ec", script))
    assert set(samples_by("cgroup")) == {"/web/new", "/web/brief"} and near(samples_by("sym")["compute"], 180_000)


def test_children_whose_forks_were_lost_are_found(busy, spawn):
    script = (f"read go; {busy} starts 20000 0; setpriv --pdeathsig KILL {busy} idle 0 & "
              f"read go; {busy} spin 0; read go; kill $!")
    # On one CPU, so that all its records meet one full ring.
    target = spawn("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script, stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE, bufsize=0)
    recorder = start_recorder(spawn, "-p", target.pid)
    freeze(recorder)
    target.stdin.write(b"\n")
    assert [target.stdout.readline(), target.stdout.readline()][1] == b"ready\n"
    recorder.send_signal(signal.SIGCONT)
    target.stdin.write(b"\n")
    wait_until(lambda: samples_by("sym", status=None)["compute"] > 20)
    target.stdin.write(b"\n")
    assert recorder.wait() == 0


def test_a_process_that_leaves_the_cgroup_is_no_longer_followed(spawn, cgroups):
    web, other = cgroups.make("web"), cgroups.make("other")
    recorder = start_recorder(spawn, "-a", "-G", web)
    # It spells the name only once it has left.
    script = f'echo $$ >{cgroups.root / other}/cgroup.procs; printf %s-%s not yours >/proc/$$/comm; (read go); read go'
    target = spawn(*cgroups.inside(web, "sh", "-c", script), stdin=subprocess.PIPE)
    wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text().strip() == SECRET)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    assert_private()


@pytest.mark.parametrize("namespace", [[], ["unshare", "-pf", "--mount-proc"]], ids=["gate", "no-gate"])
def test_samples_that_other_tasks_lost_are_not_the_targets(busy, spawn, namespace):
    script = f"{busy} spin 100; kill -STOP $PPID; echo stopped; read go; kill -CONT $PPID; {busy} spin 100"
    # A ring reports its loss only ahead of a later sample.
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    recorder = spawn(*namespace, "sh", "-c", '"$@"; true', "sh", PROF, "record", "-m", 32, *one_cpu, "sh", "-c", script,
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert [recorder.stdout.readline(), recorder.stdout.readline()][1] == b"stopped\n"
    # A thread that has yet to stop could still tell the gate of the outsider.
    pid = recorder.pid
    for _ in range(2 if namespace else 1):
        (pid,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    wait_until(lambda: all(") T " in stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat")))
    run(*one_cpu, busy, "spin", 600)
    recorder.communicate(b"\n")
    assert sum(map(int, re.findall(r"LOST lost (\d+)", prof("script", "--show-lost-events").stdout))) > 300
    profile = report()
    assert near(profile["events"][0]["samples"] + profile["lost"], 200_000)


def test_wall_time_names_no_other_thread(busy, neighbour):
    prof("record", "--wall", "--no-compress", "sh", "-c", "sleep 0.1; sleep 0.1")
    woken = set(re.findall(r"sched_wakeup: (?:comm=)?([^\s:]+)", prof("script").stdout))
    assert "sleep" in woken and woken <= {"sh", "sleep", "prof"}
    assert_private()


@needs_paranoid_2
def test_an_ordinary_user_gets_events_of_each_task(busy):
    assert "sampling each task" not in prof_as_user("record", busy, "spin", 100).stderr
    assert samples_by("sym").most_common(1)[0][0] == "compute"


def faults_by_function():
    (event,) = report("--sort", "sym")["events"]
    return {row["sym"]: row["period"] for row in event["rows"]}, event["samples"]


def test_a_few_page_faults_are_all_sampled(busy):
    prof("record", "-e", "page-faults", busy, "faults", 5)
    faults, _ = faults_by_function()
    assert (faults["many"], faults["few"]) == (450, 50)


@needs_perf
def test_a_storm_of_page_faults_is_thinned_and_weighed(busy):
    prof("record", "-e", "page-faults", "--call-graph", "fp", busy, "faults", 5000)
    faults, samples = faults_by_function()
    lost = report()["lost"]
    # A sample that was lost may have had either period.
    kept = faults["many"] + faults["few"]
    assert samples < 250_000 and kept + lost < 510_000 and kept + 61 * lost > 490_000
    assert faults["few"] / faults["many"] == pytest.approx(1 / 9, rel=0.1)
    periods = perf("script", "-G", "-F", "period").stdout.split()
    assert set(periods) == {"1", "61"} and sum(map(int, periods)) == sum(faults.values())
    folded = prof("export", "--format", "folded").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded) == sum(faults.values())
