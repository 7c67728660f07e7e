"""The command line of prof agent, its folder, the names of cgroups, and its unit."""
import gzip
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, folded_counts, let_run, needs_root, prof, run, samples_by, wait_until

pytestmark = needs_root

QUICK = ["--every", "100ms", "-e", "cpu-clock:u"]
FIRST, SECOND, THIRD = (digit * 64 for digit in "abc")


def intervals(folder="history"):
    return sorted(Path(folder).glob("prof-*Z-????????-*.data"))


def wait_for_more(count, folder="history"):
    """Waits until that many intervals have begun, whether or not they are still there."""
    def newest():
        return max((int(path.stem.split("-")[3]) for path in set(intervals(folder)) - before), default=None)

    before = set(intervals(folder))
    wait_until(lambda: newest() is not None)
    first = newest()
    wait_until(lambda: (newest() or 0) >= first + count - 1)


def stop(agent, how=signal.SIGTERM, status=0):
    agent.send_signal(how)
    assert agent.wait(120) == status, Path("log").read_text()
    return Path("log").read_text()


@pytest.fixture
def start(spawn):
    """Starts an agent, on an idle process unless the flags have a target. Its messages go to the file "log"."""
    def start_agent(*flags, through=()):
        target = [] if {"-G", "-p", "-a"} & set(flags) else ["-p", spawn("sleep", 600).pid]
        with open("log", "w") as log:
            return spawn(*through, PROF, "agent", "--dir", "history", *QUICK, *target, *flags, stderr=log,
                         stdin=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    return start_agent


@pytest.mark.parametrize("flags, message", [
    (["--keep-for", "7", "days"], "'7' has no unit"),
    (["--keep-for", "1M"], "minutes or months"),
    (["--keep-for", "forever"], "not a duration"),
    (["--keep-for", "30s"], "shorter than one interval"),
    (["--every", "0"], "between 100ms and a day"),
    (["--every", "5", "min"], "'min' would be taken for a command"),
    (["--max-size", "500"], "too small"),
    (["--max-size", "1,5G"], "not a size"),
    (["--before", "5", "--min-free", "1G"], "--before needs --trigger"),
    (["--dir", ""], "name it with --dir"),
])
def test_bad_flags_are_refused_before_anything_is_made(flags, message):
    assert message in prof("agent", "--dir", "history", *flags, status=2).stderr
    assert not Path("history").exists()


def test_limits_are_read_as_people_type_them():
    said = prof("agent", "--dir", "a/b/", "--every", "90s", "--keep-for", "7 Days", "--max-size", "1.5 GiB",
                "--min-free", "1m", "--duration", "1 hour", "-e", "cpu-clock:u", "--", "true").stderr
    assert "to a/b every 1 min 30 s, and keeping 7 d or 1.5 GB" in said
    assert re.search(r"wrote \d intervals?, and used [\d.]+% of \d+ CPU", said)


def test_one_agent_has_a_private_folder_at_a_time(start):
    first = start(through=["sh", "-c", 'umask 0 && exec "$@"', "sh"])
    wait_for_more(2)
    assert f"(pid {first.pid}) is using" in prof("agent", "--dir", Path.cwd() / "history", "true", status=1).stderr
    stop(first, signal.SIGKILL, -signal.SIGKILL)
    assert Path("history").stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in Path("history").iterdir()} == {0o600}
    for how in (signal.SIGTERM, signal.SIGINT):
        agent = start()
        wait_for_more(1)
        stop(agent, how)
        prof("report", "-i", intervals()[-1])


def test_a_folder_that_others_control_is_refused_and_left_as_it_is():
    for name, mode in (("shared", 0o777), ("sticky", 0o1777), ("theirs", 0o700), ("real", 0o755)):
        Path(name).mkdir()
        Path(name).chmod(mode)
    Path("shared/notes").touch()
    os.chown("theirs", 65534, 65534)
    Path("link").symlink_to("real")
    os.lchown("link", 65534, 65534)
    Path("own-link").symlink_to("link")

    def state():
        return {path: path.lstat().st_mode for path in Path().rglob("*")}

    before = state()
    for name, message in (("shared", "other users can write"), ("sticky", "other users can write"),
                          ("theirs", "belongs to another user"), ("shared/notes", "is not a folder"),
                          *((link, "symbolic link of another user") for link in ("link", "link/new", "own-link"))):
        assert message in prof("agent", "--dir", name, "true", status=1).stderr
    assert state() == before

    os.lchown("link", 0, 0)
    assert "now has mode 0700" in prof("agent", "--dir", "own-link", *QUICK, "true").stderr
    assert Path("real").stat().st_mode & 0o777 == 0o700 and intervals("real")


def test_only_its_own_files_are_removed(start):
    Path("history/captures").mkdir(parents=True, mode=0o700)
    Path("history").chmod(0o700)
    old = "history/prof-20200101T000000.000Z-0123abcd-{}.data".format
    strangers = [Path(name) for name in (old(1) + ".keep", old("01"), old(2), "history/prof-1.data", "precious",
                                         "history/captures/perf.data.20200101T000000.000Z.txt")]
    own = [Path(old(0)), Path("history/captures/perf.data.20200101T000000.000Z"),
           Path("history/captures/.perf.data.20200101T000001.000Z.a1B2c3")]
    for path in strangers + own:
        path.write_text("text")
    os.chown(old(2), 65534, 65534)
    Path(old(3)).symlink_to("../precious")
    agent = start("--keep-for", "300ms")
    wait_until(lambda: not any(path.exists() for path in own))
    stop(agent)
    assert all(path.read_text() == "text" for path in [*strangers, Path(old(3))])


def test_the_folder_stays_within_its_size(start):
    agent = start("--max-size", "64K")
    wait_until(lambda: "has reached --max-size" in Path("log").read_text())
    wait_for_more(2)
    assert stop(agent).count("has reached") == 1
    numbers = sorted(int(path.stem.split("-")[3]) for path in intervals())
    assert numbers[0] > 0 and numbers == list(range(numbers[0], numbers[-1] + 1))
    assert 32 << 10 < sum(path.stat().st_blocks * 512 for path in intervals()) <= 64 << 10


def test_a_filling_disk_costs_the_oldest_files_and_then_pauses_the_agent(start):
    Path("history").mkdir()
    mount = 'mount -t tmpfs -o size=1m,mode=700 none history && exec "$@"'
    agent = start("--min-free", "940K", through=["unshare", "-m", "sh", "-c", mount, "sh"])
    folder = Path(f"/proc/{agent.pid}/cwd/history")
    wait_until(lambda: "go early to spare the disk" in Path("log").read_text())
    (folder / "filler").write_bytes(bytes(500 << 10))
    wait_until(lambda: "no space to spare" in Path("log").read_text())
    assert len(intervals(folder)) > 1
    (folder / "filler").unlink()
    wait_until(lambda: "writing again" in Path("log").read_text())
    assert stop(agent, status=1).count("no space to spare") == 1


def test_cgroups_go_by_their_names(start, spawn, build, cgroups):
    logs = Path("node/var/log/containers")
    logs.mkdir(parents=True)
    for container in (FIRST, SECOND):
        (logs / f"cart-7d9_shop_app-{container}.log").symlink_to("/absent")
    docker = Path(f"node/var/lib/docker/containers/{THIRD}")
    docker.mkdir(parents=True)
    odd = "w\x1b[2J</script>"
    (docker / "config.v2.json").write_text(json.dumps({"Name": "/" + odd}))
    groups = [cgroups.make(name) for name in (f"cri-containerd-{FIRST}.scope", f"cri-containerd-{SECOND}.scope",
                                              f"docker-{THIRD}.scope", "web.service/worker", "plain")]
    agent = start("--host-root", "node", "-F", 499, "-G", cgroups.top.name, "--every", "1h")
    wait_for_more(1)
    for group in groups:
        worker = spawn(*cgroups.inside(group, build("split.c"), 60))
        let_run(worker, 0.1)
        worker.kill()
    stop(agent)

    files = ["-i", *intervals()]
    rows = samples_by("cgroup", *files)
    assert set(rows) == {"shop/cart-7d9/app", odd, "web.service", "/" + groups[-1]}
    assert "\x1b" not in prof("report", "--stdio", "--sort", "cgroup", *files).stdout
    for name, row in (("shop", "shop/cart-7d9/app"), ("shop/cart-7d9", "shop/cart-7d9/app"), ("web", "web.service"),
                      (THIRD[:12], odd), (groups[-1], "/" + groups[-1])):
        assert samples_by("cgroup", "--cgroup", name, *files) == {row: rows[row]}
    assert sum(folded_counts("--cgroup", "app,web", *files).values()) == rows["shop/cart-7d9/app"] + rows["web.service"]
    assert "did you mean 'shop'" in prof("report", "--stdio", "--cgroup", "shpo", *files).stderr
    prof("export", "--format", "pprof", "-o", "out.pb.gz", *files)
    strings = gzip.decompress(Path("out.pb.gz").read_bytes())
    assert all(bytes([len(text)]) + text in strings for text in (b"namespace", b"shop", b"cart-7d9", b"web.service"))


def test_the_units_capabilities_name_another_users_deleted_binary(start, spawn, build):
    unit = (REPOSITORY / "Documentation/prof-agent.service").read_text().replace("\\\n", "")
    names = re.search(r"^CapabilityBoundingSet=(.*)", unit, re.M)[1].lower().split()
    if int(Path("/proc/sys/kernel/cap_last_cap").read_text()) < 40:
        pytest.skip("needs the capabilities of Linux 5.9")
    Path("secret").mkdir(mode=0o700)
    run("cp", build("split.c"), "secret/split")
    run("chown", "-R", "65534", "secret")
    worker = spawn("secret/split", 600, user=65534, group=65534)
    let_run(worker, 0.01)
    Path("secret/split").unlink()
    bounds = ",".join(["-all", *("+" + name.removeprefix("cap_") for name in names)])
    agent = start("-p", worker.pid, "-F", 499, through=["setpriv", "--no-new-privs", "--bounding-set", bounds])
    wait_for_more(1)
    let_run(worker, 0.2)
    stop(agent)
    assert any(re.search(r";main;.*burn", stack) for stack in folded_counts("-i", *intervals()))
