"""A recorder lets go of a mount when its programs have ended, and waits for no file system."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import format_reader
from harness import PROF, cpu_seconds, needs_root, prof, report, run, samples_by, wait_until, while_running

pytestmark = needs_root
needs_fuse = pytest.mark.skipif(not (os.access("/dev/fuse", os.W_OK) and Path("/usr/include/fuse3").exists()),
                                reason="needs /dev/fuse and libfuse3-dev")
CLOCK = ["-e", "cpu-clock:u"]


class Namespace:
    """A mount namespace with a tmpfs at ./m."""

    def __init__(self, spawn):
        os.makedirs("m", exist_ok=True)
        self.spawn = spawn
        self.holder = spawn("unshare", "-m", "sh", "-c", "mount -t tmpfs none m && echo && exec sleep 600",
                            stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.enter = ["nsenter", "-t", self.holder.pid, "-m", "-w"]

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def start(self, *command, **options):
        return self.spawn(*self.enter, *command, **options)

    def unmount(self, directory="m"):
        wait_until(lambda: self.run("umount", directory, status=None).returncode == 0)


@pytest.fixture
def space(spawn):
    return Namespace(spawn)


@pytest.fixture
def app(build):
    """Its hot function is right(), and only its debug file says so."""
    os.mkdir("source")
    shutil.copy(build("split.c", "-Dburn=right"), "source/app")
    run("sh", "-c", "objcopy --only-keep-debug app app.debug && objcopy -S --add-gnu-debuglink=app.debug app",
        cwd="source")


def read_until(stream, text):
    assert any(text in line for line in stream), f"it ended without saying {text}"


def finish(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(timeout=60) == 0


def assert_whole_and_named(*arguments):
    folded = prof("export", "--format", "folded", "-c", "app", *arguments).stdout.splitlines()
    counts = {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in folded)}
    good = sum(count for stack, count in counts.items() if ";_start;" in stack and stack.endswith(";right"))
    assert good > max(20, 0.8 * sum(counts.values())), counts


def test_record_frees_a_mount_and_keeps_its_names(space, app):
    space.run("cp", "source/app", "source/app.debug", "m")
    recorder = space.start(PROF, "record", "-a", *CLOCK)
    wait_until(Path("perf.data").exists)
    program = space.start("m/app", 0.2)
    program.wait()
    space.unmount()
    finish(recorder)
    assert_whole_and_named("--pid", program.pid)


def test_the_flight_recorder_does_too(space, app):
    space.run("cp", "source/app", "source/app.debug", "m")
    recorder = space.start(PROF, "record", "-a", *CLOCK, "-F", 999, "--trigger", "signal", "--before", 60,
                           "--after", 0, "-o", "capture", stderr=subprocess.PIPE, text=True)
    read_until(recorder.stderr, "armed")
    program = space.start("m/app", 0.2)
    program.wait()
    space.unmount()
    recorder.send_signal(signal.SIGUSR2)
    read_until(recorder.stderr, "wrote")
    assert_whole_and_named("--pid", program.pid, "-i", *Path().glob("capture.*"))


def test_top_does_too(space, app):
    space.run("cp", "source/app", "source/app.debug", "m")
    top = space.start(PROF, "top", *CLOCK, "-d", 0.5, "-n", "--window", "5m", "--", "sh", "-c",
                      "m/app 0.2; touch ended; read go", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    wait_until(Path("ended").exists)
    space.unmount()
    assert " right" in top.communicate("\n", timeout=60)[0].split("# prof top: ")[-1]


def test_a_mount_is_freed_while_another_container_runs_the_same_program(space, spawn, app):
    other = Namespace(spawn)
    for each in space, other:
        each.run("cp", "source/app", "source/app.debug", "m")
    first = space.start("m/app", 60)
    wait_until(lambda: os.readlink(f"/proc/{first.pid}/exe").endswith("app"))
    recorder = spawn(PROF, "record", "-a", *CLOCK)
    wait_until(Path("perf.data").exists)
    second = other.start("m/app", 60)
    wait_until(lambda: cpu_seconds(second.pid) > 0.1)
    first.kill()  # and it stays a zombie
    space.unmount()
    second.kill()
    other.unmount()
    finish(recorder)
    assert_whole_and_named("--pid", second.pid)


def test_a_runtimes_files_are_closed_and_their_names_kept(space, build):
    shutil.copy(build("jit.c"), "jit")
    shutil.copy(PROF, "prof")  # which may be under /tmp
    space.run("mount", "--move", "m", "/tmp")
    recorder = space.start("./prof", "record", *CLOCK, "sh", "-c", "./jit map 0 hot run 0 100; touch ended; read go",
                           stdin=subprocess.PIPE)
    wait_until(Path("ended").exists)
    space.unmount("/tmp")
    recorder.communicate(b"\n", timeout=60)
    assert samples_by("sym")["hot"] > 20


@pytest.fixture
def fuse(space, build, app):
    """./source is served at ./m. Killing the server, as the end of the test does, aborts what waits for it."""
    space.start(build("stalling_fs.c", "-D_FILE_OFFSET_BITS=64", "-lfuse3"), "source", "m")
    wait_until(lambda: "fuse" in Path(f"/proc/{space.holder.pid}/mountinfo").read_text().splitlines()[-1])
    return space


@needs_fuse
def test_a_program_on_fuse_is_named_and_is_read_once_for_many_runs(fuse):
    fuse.run(PROF, "record", *CLOCK, "sh", "-c", "m/app 0.1; for i in $(seq 50); do m/app 0.002; done")
    assert_whole_and_named()
    assert 0 < Path("requests").read_text().count("open /app\n") < 10


@needs_fuse
@pytest.mark.parametrize("kind", ["all", "open", "read", "close"])
def test_a_stalled_mount_costs_only_its_names(fuse, build, kind):
    stalled = fuse.start("m/app", 60)
    healthy = fuse.start(build("split.c"), 60)
    wait_until(lambda: cpu_seconds(stalled.pid) > 0.05 and cpu_seconds(healthy.pid) > 0.05)
    Path("stall").write_text(kind)
    # This returns only once prof has been reaped, and nothing has its output open.
    said = fuse.run(PROF, "record", *CLOCK, "-p", f"{stalled.pid},{healthy.pid}", "--",
                    *while_running(healthy, 0.25)).stderr
    assert samples_by("sym")["burn"] > 20
    if kind == "close":
        assert_whole_and_named()
    else:
        assert f"mount at {Path.cwd()}/m did not answer" in said and "did not answer" in str(report())


@needs_fuse
def test_a_mount_that_stalls_later_does_not_hold_up_the_end(fuse):
    target = fuse.start("m/app", 60)
    wait_until(lambda: cpu_seconds(target.pid) > 0.05)
    recorder = fuse.start(PROF, "record", *CLOCK, "-p", target.pid)
    wait_until(Path("perf.data").exists)
    wait_until(lambda: any(b"right" in block.records for block in format_reader.blocks(Path("perf.data").read_bytes())))
    Path("stall").write_text("all")
    finish(recorder)
    assert samples_by("sym")["right"] > 20
