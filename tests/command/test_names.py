"""Names come from the file that ran, and from no other.

Every program here is split.c with its hot function renamed. The code and its addresses stay the same, so the wrong
file would give a plausible name.
"""
import http.server
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import format_reader
from harness import PROF, needs_paranoid_2, needs_root, prof, prof_as_user, report, run, samples_by, wait_until

IDENTITIES = pytest.mark.parametrize("link", [["-Wl,--build-id"], ["-Wl,--build-id=none"]], ids=["build-id", "hash"])
DAMAGED = 3


@pytest.fixture
def place(build):
    """place("dir/app", "right") puts there a program whose hot function is right()."""
    def copy(path, function, *flags):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(build("split.c", f"-Dburn={function}", *flags), path)).absolute()
    return copy


def functions(*arguments, **options):
    return samples_by("sym", "--dsos", "app,app (deleted),memfd:app (deleted)", *arguments, **options)


def assert_named(function, *arguments, **options):
    counts = functions(*arguments, **options)
    assert counts[function] > max(20, 0.9 * counts.total()), counts


def assert_unnamed(*arguments, **options):
    counts = functions(*arguments, **options)
    assert counts.total() > 20 and all(re.search("0x[0-9a-f]+$", name) for name in counts), counts


def start(spawn, *command, name="app", **options):
    """Waits until the program itself runs."""
    process = spawn(*command, 60, **options)
    wait_until(lambda: name in os.readlink(f"/proc/{process.pid}/exe"))
    return process


def attach(spawn, process):
    """Gives the recorder once it has written some samples."""
    Path("perf.data").unlink(missing_ok=True)
    recorder = spawn(PROF, "record", "-p", process.pid, stderr=subprocess.DEVNULL)

    def has_samples():
        found = re.search(r'"samples": *(\d+)', prof("report", "--stats", "--json", status=None).stdout)
        return found and int(found[1]) > 50
    wait_until(has_samples)
    return recorder


def end(process, how=signal.SIGKILL):
    process.send_signal(how)
    return process.wait(timeout=60)


def kill_before_names(recorder):
    """Leaves the recording as a kill in its first second does."""
    end(recorder)
    data = Path("perf.data").read_bytes()
    named = [block.start for block in format_reader.blocks(data) if b"PROFDATA\x09" in block.records]
    os.truncate("perf.data", min(named, default=len(data)))


def record_and_kill(spawn, *command):
    process = start(spawn, *command)
    kill_before_names(attach(spawn, process))
    end(process)


def record_running(spawn, process):
    assert end(attach(spawn, process), signal.SIGINT) == 0
    end(process)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def split_off_debug_file(binary, debug_file):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary)


@IDENTITIES
def test_a_binary_rebuilt_after_recording(place, link):
    prof("record", place("app", "right", *link), 0.1)
    place("app", "wrong", *link)
    assert_named("right")


@IDENTITIES
def test_a_binary_overwritten_and_then_replaced_while_recording(place, link):
    for function in "first", "second", "third", "wrong":
        place(function, function, *link)
    prof("record", "sh", "-c",
         "cp first app; ./app 0.2; cp second app; ./app 0.2; mv third app; ./app 0.2; cp wrong app")
    counts = functions()
    assert min(counts["first"], counts["second"], counts["third"]) > 0.25 * counts.total() > 20
    assert "wrong" not in counts


@IDENTITIES
def test_a_binary_deleted_before_attaching(place, spawn, link):
    process = start(spawn, place("app", "right", *link))
    os.unlink("app")
    place("app", "wrong", *link)
    place("app (deleted)", "wrong", *link)
    record_running(spawn, process)
    assert_named("right")


@needs_paranoid_2
def test_an_ordinary_user_gets_a_deleted_binary_too(place):
    prof_as_user("--version")
    script = './app 60 & until [ /proc/$!/exe -ef app ]; do :; done; rm app; "$0" record -p $! sleep 0.5; kill $!'
    place("app", "right", "-Wl,--build-id=none")
    if os.geteuid() == 0:
        run("sh", "-c", script, "./prof", user=65534, group=65534, extra_groups=[])
    else:
        run("sh", "-c", script, PROF)
    assert_named("right")


def test_a_binary_that_was_only_ever_in_memory(place):
    script = ("import os; fd = os.memfd_create('app'); os.write(fd, open('source', 'rb').read()); os.unlink('source');"
              "os.execve(fd, ['app', '0.2'], {})")
    place("source", "right", "-Wl,--build-id=none")
    prof("record", sys.executable, "-c", script)
    assert_named("right")


@needs_root
@IDENTITIES
@pytest.mark.parametrize("mount", [
    "mount -t tmpfs none bin && cp lower/app bin",
    "mount -t tmpfs none top && mkdir top/u top/w && "
    "mount -t overlay -o lowerdir=lower,upperdir=top/u,workdir=top/w none bin",
], ids=["tmpfs", "overlay"])
def test_a_process_in_its_own_mount_namespace_exits(place, link, mount):
    place("lower/app", "right", *link)
    place("bin/app", "wrong", *link)
    os.mkdir("top")
    if run("unshare", "-m", "sh", "-c", mount, status=None).returncode != 0:
        pytest.skip("the kernel lacks the file system")
    prof("record", "unshare", "-m", "sh", "-c", f"{mount} && exec bin/app 0.2")
    assert_named("right")


@needs_root
def test_debug_files_are_found_inside_a_chroot_and_links_do_not_lead_out(place, spawn, work):
    binary = place(f"root/{work}/app", "right", "-static")
    place("app", "wrong", "-static")
    split_off_debug_file(binary, "app.debug")
    (binary.parent / "app.debug").symlink_to(work / "elsewhere.debug")
    (binary.parent / ".debug").symlink_to("../" * 20 + str(work / "outside"))
    os.mkdir("outside")
    shutil.copy("app.debug", "outside")
    os.rename("app.debug", "elsewhere.debug")
    prof("record", "chroot", "root", work / "app", 0.1)
    assert_unnamed()

    shutil.copy("elsewhere.debug", binary.parent)
    record_running(spawn, start(spawn, "chroot", "root", work / "app"))
    shutil.rmtree("root")
    assert_named("right")


def test_hundreds_of_short_processes(place):
    prof("record", "sh", "-c", 'for i in $(seq 200); do "$0" 0.005; done', place("app", "right", "-Wl,--build-id=none"))
    os.unlink("app")
    assert_named("right")
    assert not [name for name in functions() if name.startswith("0x")]


@IDENTITIES
def test_short_processes_that_take_turns_at_one_path_are_never_confused(place, link):
    for function in "one", "two":
        place(f"{function}.source", function, *link)
        os.symlink("app", function)
    prof("record", "sh", "-c", "for i in $(seq 40); do for f in one two; do cp $f.source app; ./$f 0.005; done; done")
    rows = report("--sort", "comm,sym", "--symbols", "one,two")["events"][0]["rows"]
    assert {(row["comm"], row["sym"]) for row in rows} == {("one", "one"), ("two", "two")}


@needs_root
@pytest.mark.unsanitized
def test_the_report_is_the_same_on_a_machine_with_none_of_the_binaries(place):
    prof("record", "sh", "-c", '"$0" 0.1; dd if=/dev/zero of=/dev/null bs=64 count=200000', place("app", "right"))
    # The other machine has prof, its libraries in a place of their own, and no /proc or /sys.
    os.makedirs("other/own")
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", PROF).stdout)
    for file in PROF, "perf.data", *libraries:
        shutil.copy(file, "other/own")
    loader, = (f"/own/{Path(library).name}" for library in libraries if "/ld-" in library)
    for view in ["--json", "--sort", "dso,sym"], ["--stdio", "--children"]:
        there = run("unshare", "-m", "chroot", "other", loader, "--library-path", "/own", "/own/prof", "report", *view,
                    "-i", "/own/perf.data")
        assert there.stdout == prof("report", *view).stdout.replace("perf.data", "/own/perf.data")
        assert "right" in there.stdout and "libc.so" in there.stdout


@needs_root
def test_a_killed_recording_has_the_names_of_programs_the_kernel_and_generated_code(place, build, spawn):
    def stored():
        data = Path("perf.data").read_bytes() if Path("perf.data").exists() else b""
        return b"".join(block.records for block in format_reader.blocks(data))

    place("app", "right")
    shutil.copy(build("jit.c"), "jit")
    # The runtime's files go with its /tmp. Its code is replaced after the first names have been stored.
    script = ("mount -t tmpfs none /tmp; ./app 0.1; dd if=/dev/zero of=/dev/null bs=1M count=2000;"
              "./jit load 0 earlier run 0 100 wait go load 0 replacement run 0 100 wait stop")
    recorder = spawn(PROF, "record", "-e", "cpu-clock", "unshare", "-m", "sh", "-c", script)
    try:
        wait_until(lambda: b"\x07earlier" in stored())
        Path("go").touch()
        wait_until(lambda: b"\x0breplacement" in stored() and samples_by("sym", status=DAMAGED)["replacement"] > 20)
        end(recorder)
    finally:
        Path("go").touch()
        Path("stop").touch()
    os.unlink("app")
    Path("kallsyms").write_text("1000 T _text\n")
    counts = samples_by("sym", "--kallsyms", "kallsyms", status=DAMAGED)
    assert min(counts["right"], counts["earlier"], counts["replacement"]) > 20, counts
    kernel = samples_by("sym", "--dsos", "[kernel.kallsyms]", "--kallsyms", "kallsyms", status=DAMAGED)
    assert sum(count for name, count in kernel.items() if not name.startswith("0x")) > 0.8 * kernel.total() > 5
    assert stored().count(b"\x05right") == 1


@IDENTITIES
def test_a_killed_recording_falls_back_on_matching_files_only(place, spawn, work, link):
    record_and_kill(spawn, place("app", "right", *link))
    assert_named("right", status=DAMAGED)
    before = os.stat("app")
    place("app", "wrong", *link)
    os.utime("app", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_unnamed(status=DAMAGED)

    place(f"symfs/{work}/app", "right", *link)
    assert_named("right", "--symfs", "symfs", status=DAMAGED)
    os.replace(f"symfs/{work}/app", "app")
    assert_named("right", status=DAMAGED)
    # A link in the symfs stays there.
    os.symlink(work / "app", f"symfs/{work}/app")
    assert_unnamed("--symfs", "symfs", status=DAMAGED)
    os.unlink("app")
    os.mkfifo("app")
    assert_unnamed(status=DAMAGED)
    assert "absent" in prof("report", "--symfs", "absent", status=2).stderr


@needs_root
def test_a_killed_recording_finds_files_in_a_container_that_still_runs(place, spawn):
    place("inner/app", "right")
    place("bin/app", "wrong")
    process = start(spawn, "unshare", "-m", "sh", "-c", 'mount --bind inner bin && exec bin/app "$0"')
    kill_before_names(attach(spawn, process))
    assert_named("right", status=DAMAGED)
    end(process)
    assert_unnamed(status=DAMAGED)


def test_a_fifo_where_a_debug_file_should_be_is_not_opened(place, spawn):
    split_off_debug_file(place("app", "right"), ".debug/app.debug")
    os.mkfifo("app.debug")
    writer = spawn("sh", "-c", "exec 3>app.debug")
    prof("record", "./app", 0.1)
    assert_named("right")
    assert writer.poll() is None


def test_a_binary_with_malformed_sections_still_has_its_samples(place):
    content = bytearray(place("app", "right").read_bytes())
    table, = struct.unpack_from("Q", content, 0x28)
    content[table:] = b"\xfe" * (len(content) - table)
    Path("app").write_bytes(content)
    prof("record", "./app", 0.1)
    assert_unnamed()


@IDENTITIES
@pytest.mark.parametrize("copied", [True, False], ids=["recent", "old"])
def test_a_held_binary_is_truncated_or_overwritten(place, link, copied):
    for directory in "cut", "overwritten":
        binary = place(f"{directory}/app", "right", *link)
        if not copied:
            os.utime(binary, (1e9, 1e9))
    place("wrong", "wrong", *link)
    prof("record", "sh", "-c",
         "cut/app 0.15; truncate -s 2000 cut/app; overwritten/app 0.15; cp -p wrong overwritten/app")
    if copied:
        assert_named("right")
    else:
        assert_unnamed()


def test_mini_debug_info(place):
    place("app", "right")
    run("sh", "-c", "objcopy --only-keep-debug app mini && strip -g mini && xz mini && "
                    "objcopy --strip-all --add-section .gnu_debugdata=mini.xz app")
    prof("record", "./app", 0.1)
    assert_named("right")


@pytest.fixture
def debuginfod(work, monkeypatch):
    """A server on loopback for the files under served/. It gives the list of requests."""
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("needs libdebuginfod")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: Handler(*a, directory=str(work / "served")))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(work / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield requests
    server.shutdown()
    server.server_close()


def test_debuginfod_is_asked_by_the_reader_and_never_by_the_recorder(place, debuginfod, monkeypatch):
    served = Path("served/buildid", build_id(place("app", "right")))
    split_off_debug_file("app", served / "debuginfo")
    prof("record", "./app", 0.1)
    with monkeypatch.context() as patch:
        patch.delenv("DEBUGINFOD_URLS")
        assert_unnamed()
    assert debuginfod == []
    assert_named("right")


def test_debuginfod_supplies_a_missing_binary_if_it_is_the_right_one(place, spawn, debuginfod):
    served = Path("served/buildid", build_id(place("app", "right")), "executable")
    record_and_kill(spawn, "./app")
    os.unlink("app")
    place(served, "wrong")
    assert_unnamed(status=DAMAGED)
    assert "debuginfod sent another file" in prof("report", status=DAMAGED).stderr
    shutil.rmtree("cache")
    place(served, "right")
    assert_named("right", status=DAMAGED)
