"""prof agent --push, against the stand-in for the stores in profile_store.py."""
import base64
import os
import re
import shutil
import socket
import subprocess
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from conftest import Cgroups
from format_reader import blocks
from harness import PROF, cgroup_root, let_run, needs_root, prof, run, samples_by, wait_until
from profile_store import PUSH, WRITE_RAW, Store, grpc_answer

pytestmark = needs_root

TOKEN = "glc_s3cr3t+T0ken/=="
ODD_NAME = b'a,b={c}&"\n\xff'
CONTAINER = "0123456789abcdef" * 4


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "PROF_PUSH_TOKEN":
            monkeypatch.delenv(name)


def intervals(folder="history"):
    return sorted(Path(folder).glob("prof-*.data"), key=lambda path: (path.name.split("-")[2], sequence_of(path)))


def sequence_of(path):
    return int(path.stem.split("-")[3])


def samples_in(*files):
    return sum(block.samples for file in files for block in blocks(file.read_bytes()))


@pytest.fixture(scope="module")
def recorded(build, tmp_path_factory):
    """The folder of an agent that saw a unit, a pod's container, and a process that is in neither."""
    root = cgroup_root()
    if root is None or not os.access(root, os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy with perf_event")
    directory = tmp_path_factory.mktemp("push")
    odd = directory / os.fsdecode(ODD_NAME)
    shutil.copy(build("split.c"), odd)
    groups = Cgroups(root)
    pod = groups.make(f"cri-containerd-{CONTAINER}.scope")
    programs = {groups.make("web.service"): build("split.c"), pod: build("split.c"), groups.make("plain"): odd}
    kubelet = ("mount -t tmpfs none /var/log && mkdir /var/log/containers && "
               f'ln -s /absent /var/log/containers/cart-7d9_shop_app-{CONTAINER}.log && exec "$@"')
    command = ["unshare", "-m", "sh", "-c", kubelet, "sh", PROF, "agent", "--dir", directory / "history", "-e",
               "cpu-clock:u", "-F", "499", "--every", "200ms", "-G", groups.top.name]
    agent = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        wait_until(lambda: len(intervals(directory / "history")) > 1)
        for group, program in programs.items():
            worker = subprocess.Popen(groups.inside(group, program, "60"))
            let_run(worker, 0.25)
            worker.kill()
            worker.wait()
    finally:
        agent.terminate()
        agent.wait()
        groups.remove()
    assert agent.returncode == 0
    # A slow machine makes many. Two for each program are enough, and keep the tests quick.
    kept = Counter()
    for file in intervals(directory / "history"):
        by_cgroup = samples_by("cgroup", "-i", file) if samples_in(file) else {}
        seen = [name for name, samples in by_cgroup.items() if samples > 2]
        if all(kept[name] >= 2 for name in seen):
            file.unlink()
        kept.update(seen)
    return directory / "history"


@pytest.fixture
def history(recorded):
    shutil.copytree(recorded, "history")
    return intervals()


@pytest.fixture
def store():
    made = []

    def make(answer=lambda request: None, listening=True, **options):
        made.append(Store(answer, **options))
        if listening:
            made[-1].open()
        return made[-1]

    yield make
    for each in made:
        each.close()
        assert not each.faults, each.faults[0]


class Agent:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def said(self):
        return self.log.read_text()

    def wait_for(self, condition):
        def has_happened():
            assert self.process.poll() is None, self.said()
            return condition in self.said() if isinstance(condition, str) else condition()

        wait_until(has_happened)

    def wait_for_cursor(self, file):
        """Until it is past the file."""
        pattern = rf"^{file.name.split('-')[2]} +(\d+)"
        cursor = Path("history/pushed")
        self.wait_for(lambda: cursor.exists() and any(
            int(found) > sequence_of(file) for found in re.findall(pattern, cursor.read_text(), re.M)))

    def stop(self):
        self.process.terminate()
        # Well short of the minute after which a request is given up.
        assert self.process.wait(40) == 0, self.said()
        return self.said()


@pytest.fixture
def agent(spawn):
    """Starts an agent on the folder. By default its target sleeps, so that it adds no samples."""
    idle = spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    idle.stdin.write(b"!")
    idle.stdout.read(1)

    def start(url, *flags, target=("-p", idle.pid), **options):
        log = Path(f"said-{len(list(Path().glob('said-*')))}")
        before = set(intervals())
        with log.open("w") as output:
            process = spawn(PROF, "agent", "--dir", "history", "-e", "cpu-clock:u", "--push", url, *flags, *target,
                            stdin=subprocess.DEVNULL, stderr=output, **options)
        started = Agent(process, log)
        started.wait_for(lambda: set(intervals()) - before)
        return started

    return start


def push_all(agent, url, history, *flags, **options):
    pushing = agent(url, *flags, **options)
    pushing.wait_for_cursor(history[-1])
    return pushing.stop()


def assert_each_came_once(profiles, files):
    assert len({(str(profile.labels), profile.start) for profile in profiles}) == len(profiles)
    assert sum(profile.samples for profile in profiles) == samples_in(*files) > 0


def own_samples(profiles):
    """By function, as Go's pprof reads them."""
    paths = [Path(f"{index}.pb.gz") for index in range(len(profiles))]
    for path, profile in zip(paths, profiles):
        path.write_bytes(profile.pprof)
    text = run("go", "tool", "pprof", "-symbolize=none", "-nodefraction=0", "-sample_index=samples", "-top", *paths)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", text.stdout, re.M)
    return sum((Counter({name: int(own)}) for own, name in rows), Counter())


@pytest.fixture(scope="module")
def reported(recorded):
    """Samples by function, and by cgroup, from prof report."""
    files = [word for file in intervals(recorded) for word in ("-i", file)]
    return samples_by("sym", *files), samples_by("cgroup", *files)


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go's pprof")
@pytest.mark.parametrize("suffix, flags, path", [
    ("/", [], PUSH),
    ("/behind/proxy/ingest", [], "/behind/proxy/ingest"),
    ("", ["--push-store", "Parca"], WRITE_RAW),
    ("/api/profiles/writeraw", [], "/api/profiles/writeraw"),
])
def test_the_store_gets_what_report_shows(history, reported, store, agent, suffix, flags, path):
    server = store()
    push_all(agent, server.url + suffix, history, "--push-label", "region=eu west/é", *flags)
    assert {(request.path, request.headers["Authorization"]) for request in server.requests} == {(path, None)}
    assert_each_came_once(server.taken, history)
    by_function, by_cgroup = reported
    decoded = own_samples(server.taken)
    assert decoded.total() == by_function.total() and by_function["burn"] > 0
    # For libc, report may find more names than the agent stored.
    assert all(decoded[name] == by_function[name] for name in ("burn", "step", "heavy", "light", "main"))

    by_labels = Counter()
    starts = [datetime.strptime(file.name.split("-")[1], "%Y%m%dT%H%M%S.%f%z").timestamp() for file in history]
    for profile in server.taken:
        assert profile.types == ["samples:count", "cpu:nanoseconds", "cpu:nanoseconds"]
        assert profile.start in [round(start * 1000) * 10**6 for start in starts]
        labels = dict(profile.labels)
        assert [labels.pop(name) for name in ("__name__", "host", "region")] == [
            "process_cpu", socket.gethostname(), "eu west/é"]
        by_labels[tuple(sorted(labels.items()))] += profile.samples
    assert by_labels[(("service_name", "web.service"),)] == by_cgroup["web.service"] > 0
    pod = ("container", "app"), ("namespace", "shop"), ("pod", "cart-7d9"), ("service_name", "app")
    assert by_labels[pod] == by_cgroup["shop/cart-7d9/app"] > 0
    odd = "a_b__c____x0a_xff" if path.endswith("ingest") else r'a,b={c}&"\x0a\xff'
    assert by_labels[(("service_name", odd),)] > 0


def test_intervals_are_sent_as_they_end_and_the_one_that_a_kill_left_after_a_restart(build, spawn, store, agent):
    server = store()
    busy = spawn(build("split.c"), 300)
    live = agent(server.url, "--every", "200ms", "-F", 499, target=("-p", busy.pid))
    live.wait_for(lambda: len({profile.start for profile in server.taken}) > 1)
    server.answer = lambda request: (503, {}, b"")
    live.wait_for("HTTP 503")
    live.stop()
    before = set(intervals())
    killed = agent(server.url, "--every", "24h", "-F", 499, target=("-p", busy.pid))
    killed.wait_for(lambda: samples_in(*set(intervals()) - before) > 0)
    killed.process.kill()
    killed.process.wait()
    busy.kill()

    files = intervals()
    unfinished = max(files)
    server.answer = lambda request: None
    assert f"of {unfinished.name} can be pushed" in push_all(agent, server.url, [unfinished])
    assert_each_came_once(server.taken, files)


@pytest.mark.unsanitized
def test_a_large_series_is_sent_in_parts_under_the_name_of_its_process(build, store, agent):
    os.mkdir("history", 0o700)
    file = Path(f"history/prof-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}.000Z-0123abcd-0.data")
    prof("record", "-e", "page-faults:u", "-c", 1, "--call-graph", "fp", "-m", "8M", "-o", file,
         build("branching.c", "-O0"), 14)
    server = store()
    push_all(agent, server.url, [file])
    assert_each_came_once(server.taken, [file])
    parts = [profile for profile in server.taken if profile.labels["service_name"] == "branching"]
    assert len(parts) > 1 and sum(part.samples for part in parts) > 2**14
    assert {(part.labels["__name__"], part.types[1]) for part in parts} == {("page_faults_u", "page_faults_u:count")}


def test_nothing_is_lost_while_the_store_is_in_trouble(history, store, agent):
    page = 200, {"Content-Type": "text/html"}, b"<h1>Log in</h1>"
    elsewhere = store()
    troubles = [(429, {"Retry-After": 1}, b"slow \x1b[31mdown"), (307, {"Location": elsewhere.url + PUSH}, b""), page,
                (400, {}, b"Client sent an HTTP request to an HTTPS server."), (500, {}, b""), (404, {}, b""), "drop"]
    times = []

    def answer(request):
        times.append(time.monotonic())
        # Each profile meets one trouble, so that the pauses stay short.
        return troubles.pop(0) if troubles and len(times) % 2 == 0 else None

    for _ in range(2):
        for file in history[:]:
            history.append(Path(shutil.copy(file, re.sub(r"-\d+\.", f"-{1000 * len(history)}.", str(file)))))
    server = store(answer, listening=False)
    pushing = agent(server.url, env={**os.environ, "PROF_PUSH_TOKEN": TOKEN})
    pushing.wait_for("will try again")
    server.open()
    pushing.wait_for_cursor(history[-1])
    said = pushing.stop()
    assert not troubles and not elsewhere.requests and times[2] - times[1] >= 1
    assert sum(profile.samples for profile in server.taken) == samples_in(*history)
    for words in r"HTTP 429: slow \x1b[31mdown", "follows no redirect", "a web page", "takes https://", " again\n":
        assert words in said


def test_a_hung_store_holds_up_neither_sampling_nor_the_end_and_a_restart_goes_on_from_there(history, store, agent):
    server = store(lambda request: "hang" if len(server.requests) == 3 else None)
    pushing = agent(server.url, "--every", "100ms")
    pushing.wait_for(lambda: len(server.requests) == 3)
    files = len(intervals())
    pushing.wait_for(lambda: len(intervals()) > files + 1)
    assert re.search(r"pushed 2 profiles; \d+ intervals not sent yet", pushing.stop())

    # As if the clock had been set back before the last interval.
    earlier = f"{datetime.fromtimestamp(time.time() - 2 * 86400):%Y%m%d}"
    history[-1] = history[-1].rename(re.sub(r"\d{8}T", earlier + "T", str(history[-1])))
    push_all(agent, server.url, history)
    assert_each_came_once(server.taken, history)
    assert len(server.requests) == len(server.taken) + 1


@pytest.mark.parametrize("flags, refusals", [
    ([], [(400, {}, b"too old"), (413, {}, b""), (422, {}, b"")]),
    (["--push-store", "parca"], [grpc_answer(3, "too old"), (200, {"Grpc-Status": 3}, b"")]),
])
def test_a_rejected_profile_or_a_damaged_file_costs_only_itself(history, store, agent, flags, refusals):
    damaged = Path(re.sub(r"-\w{8}-\d+\.", "-00000000-0.", str(history[0])))
    damaged.write_bytes(b"not a recording")
    answers = [*refusals, *[grpc_answer(14)] * bool(flags)]
    server = store(lambda request: answers.pop(0) if answers else None)
    pushing = agent(server.url, *flags)
    pushing.wait_for_cursor(history[-1])
    pushing.wait_for_cursor(damaged)
    said = pushing.stop()
    assert f"nothing of {damaged.name} can be pushed" in said and f"rejected {len(refusals)}\n" in said
    assert re.search(rf"rejected \d profiles? of {history[0].name}, .*: too old", said)
    rejected = [request.profile for request in server.requests[:len(refusals)]]
    assert_each_came_once(rejected + server.taken, history)


def test_a_file_that_is_deleted_in_an_outage_is_told_of(history, store, agent):
    server = store(lambda request: (503, {}, b"") if request.profile == server.requests[0].profile else None)
    pushing = agent(server.url)
    pushing.wait_for("HTTP 503")
    history[0].unlink()
    pushing.wait_for_cursor(history[-1])
    assert_each_came_once(server.taken, history[1:])
    assert f"{history[0].name} was deleted before it could be pushed" in pushing.stop()


def test_the_token_is_read_again_and_never_shown(history, store, agent):
    def answer(request):
        if request.headers["Authorization"] != basic:
            return 401, {}, b"s3cr3t-old has expired"
        return echoes.pop() if echoes else None

    basic = "Basic " + base64.b64encode(f"1234:{TOKEN}".encode()).decode()
    echoes = [(400, {}, f"{basic} {TOKEN}".encode())]
    Path("token").write_text("s3cr3t-old\n")
    server = store(answer)
    pushing = agent(server.url, "--push-user", 1234, "--push-token-file", "token", "--push-tenant", "team-a")
    pushing.wait_for("HTTP 401")
    Path("new").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    Path("new").rename("token")
    pushing.wait_for_cursor(history[-1])
    said = pushing.stop()
    assert "HTTP 400: Basic [token] [token]" in said and "s3cr3t" not in said and "without encryption" in said
    assert {request.headers["X-Scope-OrgID"] for request in server.requests} == {"team-a"} and server.taken


def test_a_token_in_the_environment_reaches_only_a_store_with_a_good_certificate(history, store, agent):
    def certified_store(file, name):
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-subj",
            "/CN=store", "-addext", f"subjectAltName={name}", "-keyout", "key.pem", "-out", file)
        return store(certificate=(file, "key.pem"))

    server, misnamed = certified_store("ca.pem", "IP:127.0.0.1"), certified_store("other.pem", "DNS:other.invalid")
    environment = {**os.environ, "PROF_PUSH_TOKEN": TOKEN + "\n"}
    for url, flags in (server.url, []), (misnamed.url, ["--push-ca", "other.pem"]):
        doubting = agent(url, *flags, env=environment)
        doubting.wait_for("give a private authority with --push-ca")
        doubting.stop()
    assert not server.requests and not misnamed.requests

    command = "--", "sh", "-c", "cat /proc/$$/environ /proc/$PPID/environ >inherited; read line <go"
    os.mkfifo("go")
    trusting = agent(server.url, "--push-ca", "ca.pem", env=environment, target=command)
    trusting.wait_for_cursor(history[-1])
    Path("go").write_text("\n")
    assert trusting.process.wait(60) == 0
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {TOKEN}"}
    assert b"PATH=" in Path("inherited").read_bytes()
    for file in [Path("inherited"), *Path().glob("said-*"), *filter(Path.is_file, Path("history").iterdir())]:
        content = file.read_bytes()
        assert b"s3cr3t" not in content + b"".join(block.records for block in blocks(content)), file


def test_bad_flags_are_refused_without_repeating_a_secret(store):
    server = store()
    url = server.url
    Path("two").write_text("s3cr3t\nX-Other: header\n")
    Path("spaced").write_text("Bearer s3cr3t\n")
    Path("empty").write_text("\r\n")
    for flags, status, words in [
        ([url.replace("//", "//me:s3cr3t@")], 2, "no user, password or query"),
        ([url + "/?token=s3cr3t"], 2, "no user, password or query"),
        ([url.removeprefix("http://")], 2, "must start with https:// or http://"),
        ([url + "x"], 2, "host or port is malformed"),
        ([url + "/ingest", "--push-store", "parca"], 2, "is Pyroscope's"),
        ([url, "--push-user", "me:s3cr3t"], 2, "the name alone"),
        ([url, "--push-user", "me"], 2, "needs a password"),
        ([url, "--push-tenant", "a\r\nX-Other: header"], 2, "control character"),
        ([url, "--push-label", "data-centre=x"], 2, "no label called 'data-centre'"),
        ([url, "--push-label", "pod=x"], 2, "sets the label 'pod' itself"),
        ([url, "--push-label", "a=1,b=2"], 2, "once for each"),
        ([url, "--push-token-file", "absent"], 1, "cannot read the token in absent"),
        ([url, "--push-token-file", "two"], 1, "several lines"),
        ([url, "--push-token-file", "spaced"], 1, "without the word Bearer"),
        ([url, "--push-token-file", "empty"], 1, "holds no token"),
        ([url, "--push-ca", "empty"], 2, "starts with https://"),
        ([url.replace("http", "https"), "--push-ca", "empty"], 1, "holds no certificate"),
    ]:
        said = prof("agent", "--dir", "history", "--push", *flags, "--", "touch", "ran", status=status).stderr
        assert words in said and "s3cr3t" not in said
    assert "need --push URL" in prof("agent", "--dir", "history", "--push-tenant", "a", status=2).stderr
    assert not server.requests and not intervals() and not Path("ran").exists()


def test_libcurl_is_loaded_only_for_pushing():
    assert "libcurl" not in run("ldd", PROF).stdout
