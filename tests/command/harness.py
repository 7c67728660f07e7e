"""Running prof and stock perf."""
import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
WORKLOADS = REPOSITORY / "tests" / "workloads"
PROF = os.environ.get("PROF", str(REPOSITORY / "build" / "prof"))
CORPUS = Path(os.environ.get("PROF_CORPUS", REPOSITORY.parent / "shared" / "corpus"))
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
DEVICES = Path("/sys/bus/event_source/devices")
# Only a PMU of the CPU's own has the type PERF_TYPE_RAW, or a list of the CPUs that it is in.
HAS_PMU = any((pmu / "type").read_text() == "4\n" or (pmu / "cpus").exists() for pmu in DEVICES.iterdir())
SANITIZER_STATUS = 86

# Some distributions set it for every shell, and no test may reach their servers.
os.environ.pop("DEBUGINFOD_URLS", None)
# Nor may one depend on what perf has left in ~/.debug.
os.environ["PERF_BUILDID_DIR"] = os.devnull


def perf_works():
    return bool(shutil.which("perf")) and subprocess.run(["perf", "version"], capture_output=True).returncode == 0


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_perf = pytest.mark.skipif(not perf_works(), reason="needs stock perf")
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=f"needs the corpus at {CORPUS}, or PROF_CORPUS")
needs_paranoid_2 = pytest.mark.skipif(PARANOID != 2, reason="needs perf_event_paranoid=2")
needs_no_pmu = pytest.mark.skipif(HAS_PMU, reason="needs a machine without a PMU")
needs_breakpoints = pytest.mark.skipif(not (DEVICES / "breakpoint").exists(), reason="needs hardware breakpoints")


def run(*command, status=0, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120}
    if options.get("text", True):
        defaults.update(text=True, errors="backslashreplace")
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    result = subprocess.run([str(word) for word in command], **{**defaults, **options})
    accepted = result.returncode != SANITIZER_STATUS if status is None else result.returncode == status
    assert accepted, f"{command} exited {result.returncode}:\n{result.stderr}"
    return result


def prof(*arguments, **options):
    return run(PROF, *arguments, **options)


def perf(*arguments, **options):
    """Stock perf, with its build-id cache in the test's directory."""
    if arguments[0] == "record":
        # It would store the BPF programs of whichever prof happens to be running.
        arguments = ("record", "--no-bpf-event", *arguments[1:])
    return run("perf", "--buildid-dir", Path.cwd() / ".debug", *arguments, **options)


def prof_as_user(*arguments, **options):
    """prof without privileges. It runs from a copy, as the checkout may be closed to other users."""
    if os.geteuid() != 0:
        return prof(*arguments, **options)
    if not Path("prof").exists():
        shutil.copy(PROF, "prof")
    return run(Path.cwd() / "prof", *arguments, user=65534, group=65534, extra_groups=[], **options)


def report(*arguments, **options):
    """The parsed output of report --json."""
    return json.loads(prof("report", "--json", *arguments, **options).stdout)


def folded_counts(*arguments):
    """The output of export --format folded, by stack."""
    lines = prof("export", "--format", "folded", *arguments).stdout.splitlines()
    return Counter({stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)})


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def is_blocked_in_a_call(task):
    """Of a thread's folder in procfs. It is then off its CPU, and not merely about to be, nor in a page fault."""
    return (task / "syscall").read_text().split()[0].isdigit() and ") S " in (task / "stat").read_text()


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def let_run(process, seconds):
    """Waits until the process has had that much more CPU time."""
    start = cpu_seconds(process.pid)
    wait_until(lambda: cpu_seconds(process.pid) > start + seconds)


def while_running(process, seconds):
    """A command that does the same, to set the length of a recording."""
    script = "read start _ <$0; while read now _ <$0 && [ $((now - start)) -lt $1 ]; do sleep 0.02; done"
    return ["sh", "-c", script, f"/proc/{process.pid}/schedstat", int(seconds * 1e9)]


def freeze(process):
    """Returns once every thread has stopped, which on a busy machine can be long after the signal."""
    def has_stopped(task):
        try:
            return ") T " in (task / "stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: all(map(has_stopped, Path(f"/proc/{process.pid}/task").iterdir())))


def cgroup_root():
    """The mount of the hierarchy that perf events use."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    v1 = [mount[1] for mount in mounts if mount[2] == "cgroup" and "perf_event" in mount[3].split(",")]
    v2 = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    return next(map(Path, v1 + v2), None)


def samples_by(key, *arguments, **options):
    """Sample counts by one sort key, summed over the events."""
    counts = Counter()
    for event in report("--sort", key, *arguments, **options)["events"]:
        for row in event["rows"]:
            counts[row[key]] += row["samples"]
    return counts


def perf_samples_by(field, *arguments):
    """The same from stock perf script: comm, or sym for the sampled function."""
    lines = perf("script", "-G", "-F", "ip,sym" if field == "sym" else field, *arguments).stdout.splitlines()
    return Counter(line.split(None, 1)[1] if field == "sym" else line.strip() for line in lines)
