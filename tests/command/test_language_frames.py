"""Every reader, on frames that a runtime has put into call chains."""
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import needs_perf, needs_root, perf, prof, report, run, samples_by
from test_browser import Window
from test_export import needs_pprof, pprof
from test_foreign import CALLCHAIN, IN_USER, attr, sample, write_pipe

PYTHON = "/usr/bin/python3"
needs_python = pytest.mark.skipif(not Path(PYTHON).exists(), reason=f"needs {PYTHON}")

SPIN = """\
def work(rounds):
    total = 0
    for i in range(rounds):
        total += i * i
"""
JOB = """\
import sys, time
sys.dont_write_bytecode = True
from shop import models as shop
from blog import models as blog
def _Z4hotsv():
    def inner():
        for i in range(20000): pass
    inner()
    for i in range(20000): pass
first = lambda: [i for i in range(20000)]
second = lambda: [i for i in range(20000)]
def main():
    print(flush=True)
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        shop.work(60000); blog.work(20000); _Z4hotsv(); first(); second()
main()
"""
# The recorder names a function from its process's memory, so the process must outlive its first samples by far.
LONG_WORK = "work(6 * 10**6)"
SHOP, BLOG = "work [shop/models.py]", "work [blog/models.py]"


def write_job(directory, padding=""):
    for package in ("shop", "blog"):
        (directory / package).mkdir(parents=True)
        (directory / package / "models.py").write_text(padding + SPIN)
    (directory / "job.py").write_text(padding + JOB)
    return directory / "job.py"


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Two recordings of one program, whose directory and lines have moved in between."""
    if not Path(PYTHON).exists():
        pytest.skip(f"needs {PYTHON}")
    top = tmp_path_factory.mktemp("releases")
    for name, padding in (("v1", ""), ("v2", "\n" * 30)):
        prof("record", "-o", top / f"{name}.data", PYTHON, write_job(top / name, padding), 0.5)
    return top


@pytest.fixture
def recorded(releases):
    shutil.copy(releases / "v1.data", "perf.data")
    return releases / "v1"


def script_leaves(*arguments):
    text = prof("script", "-F", "ip,sym", *arguments).stdout
    lines = text.splitlines() if "-G" in arguments else [block.strip().split("\n")[0] for block in text.split("\n\n")]
    return Counter(line.split(None, 1)[1] for line in lines if line)


def test_namesakes_are_told_apart_and_names_are_shown_as_stored(recorded):
    rows = samples_by("sym")
    assert rows[SHOP] > rows[BLOG] > 0 and "work" not in rows and rows["_Z4hotsv"] > 0
    text = prof("report", "--children", "-g", "none").stdout
    for name in (SHOP, "_Z4hotsv", "<lambda> [job.py:10]", "<lambda> [job.py:11]"):
        assert f"[.] {name}\n" in text
    assert re.search(r"\[\.\] (_Z4hotsv\.<locals>\.)?inner\n", text)
    assert samples_by("sym", "-S", "work") == {SHOP: rows[SHOP], BLOG: rows[BLOG]}
    assert samples_by("sym", "-S", "_Z4hotsv [v1/job.py]") == {"_Z4hotsv": rows["_Z4hotsv"]}


def test_hidden_time_is_the_functions_own_in_every_view(recorded):
    own = samples_by("sym")[SHOP]
    assert own > 50
    assert script_leaves()[SHOP] == script_leaves("-G")[SHOP] == own
    assert script_leaves("-S", SHOP) == script_leaves("-G", "-S", SHOP) == {SHOP: own}
    folded = prof("export", "--format", "folded").stdout
    assert sum(map(int, re.findall(rf";{re.escape(SHOP)} (\d+)$", folded, re.M))) == own
    assert samples_by("srcline", "-S", SHOP).most_common(1)[0][0] == f"{recorded}/shop/models.py:4"
    assert re.search(r"^\t[0-9a-f]+ work \[shop/models.py\]\+0x4 \(\[python\]\)$", prof("script").stdout, re.M)


def test_a_flag_shows_the_runtimes_own_frames(recorded):
    assert "[python]" not in samples_by("dso", "--runtime-frames")
    assert SHOP not in script_leaves("-G", "--runtime-frames")
    for command in (["script"], ["export", "--format", "folded"], ["report", "--children", "-g", "none"]):
        shown = prof(*command, "--runtime-frames").stdout
        assert "_PyEval_EvalFrameDefault" in shown and SHOP in shown
    assert not re.search(r"_PyEval_EvalFrameDefault;[^;]*work", prof("export", "--format", "folded").stdout)


@needs_perf
def test_stock_perf_reads_the_same_samples(recorded):
    fields = ["script", "-G", "-F", "tid,time,ip"]
    assert perf(*fields).stdout.split() == prof(*fields, "--runtime-frames").stdout.split() != []


def test_a_function_that_has_moved_is_one_row(releases):
    files = [releases / "v1.data", releases / "v2.data"]
    merged = samples_by("sym", "-i", *files)
    for name in (SHOP, BLOG, "_Z4hotsv"):
        assert merged[name] == sum(samples_by("sym", "-i", file)[name] for file in files)
    rows = json.loads(prof("diff", "--json", *files).stdout)["functions"]
    sides = {row["sym"]: (row["in_old"], row["in_new"]) for row in rows if row["dso"] == "[python]"}
    assert sides[SHOP] == sides[BLOG] == sides["_Z4hotsv"] == ("real", "real")
    assert [side for name, side in sides.items() if name.startswith("<lambda> [job.py")] == [("real", "real")] * 2


def test_two_releases_in_one_recording_share_their_rows(releases):
    prof("record", "sh", "-c", f"{PYTHON} {releases}/v1/job.py 0.2; {PYTHON} {releases}/v2/job.py 0.2")
    assert {name for name in samples_by("sym", "-d", "[python]") if name.startswith("work")} == {SHOP, BLOG}
    assert {f"{releases}/{name}/shop/models.py" for name in ("v1", "v2")} <= set(samples_by("srcfile", "-S", SHOP))


@needs_python
def test_two_programs_with_one_file_name_stay_apart():
    for name in ("a", "b"):
        Path(name).mkdir()
        Path(name, "app.py").write_text(f"{SPIN}def only_{name}(): {LONG_WORK}\nonly_{name}()\n")
    prof("record", "sh", "-c", f"{PYTHON} a/app.py; {PYTHON} b/app.py")
    assert {"work [a/app.py]", "work [b/app.py]"} <= set(samples_by("sym"))


def annotated(*arguments):
    [function] = json.loads(prof("annotate", "--json", *arguments).stdout)["events"][0]["functions"]
    return function


def test_annotate_lists_source_lines(recorded):
    function = annotated(SHOP)
    assert function["instructions"] == [] and function["warnings"] == []
    assert [line["text"] for line in function["lines"] if "line" in line] == SPIN.splitlines()
    assert {f"{line['file']}:{line['line']}": line["samples"] for line in function["lines"]
            if line["samples"] and "line" in line} == \
        {place: count for place, count in samples_by("srcline", "-S", SHOP).items() if not place.endswith("?")}
    assert re.search(r"% +4 {10}total \+= i \* i$", prof("annotate", SHOP).stdout, re.M)


@pytest.mark.parametrize("text, said", [(None, "not found"), ("\n", "has changed"), ("x = 1\n" * 40, "may have")])
def test_annotate_says_when_the_source_is_not_what_ran(recorded, text, said):
    if text:
        Path("shop").mkdir()
        Path("shop/models.py").write_text(text)
    function = annotated(SHOP, "--prefix", ".", "--prefix-strip", len(recorded.parts) - 1)
    assert said in function["warnings"][0]["message"]
    assert sum(line["samples"] for line in function["lines"]) == samples_by("sym")[SHOP]


@needs_python
def test_a_program_cannot_make_annotate_print_any_file():
    Path("secret").write_text("password\n" * 9)
    Path("link.py").symlink_to("secret")
    for name in ("secret", "link.py"):
        prof("record", PYTHON, "-c", f"exec(compile({SPIN!r}, {str(Path.cwd() / name)!r}, 'exec')); {LONG_WORK}")
        text = prof("annotate", "work").stdout
        assert "does not look like a source file" in text and "password" not in text


@needs_root
@needs_python
def test_annotate_finds_source_in_a_running_container(spawn):
    job = write_job(Path.cwd() / "image")
    Path("app").mkdir()
    target = spawn("unshare", "-m", "sh", "-c", f"mount --bind {job.parent} app; exec {PYTHON} $PWD/app/job.py 60",
                   stdout=subprocess.PIPE)
    target.stdout.readline()
    prof("record", "-p", target.pid, "--duration", 0.3)
    assert SPIN.splitlines()[3] in [line.get("text") for line in annotated(SHOP)["lines"]]


def test_exports_have_files_and_lines(recorded):
    frames = json.loads(prof("export", "--format", "speedscope").stdout)["shared"]["frames"]
    assert {"name": SHOP, "file": f"{recorded}/shop/models.py", "line": 1} in frames
    prof("export", "--format", "trace", "-o", "out.trace")
    assert SHOP.encode() in Path("out.trace").read_bytes()
    prof("report", "--svg", "out.svg")
    assert SHOP in Path("out.svg").read_text() and "&lt;lambda&gt;" in Path("out.svg").read_text()


@needs_pprof
def test_pprof_keeps_names_whole(recorded):
    prof("export", "--format", "pprof", "-o", "out.pb.gz")
    text = run("go", "tool", "pprof", "-top", "-nodefraction=0", "out.pb.gz").stdout
    assert "<lambda> [job.py:10]" in text and "_Z4hotsv" in text
    assert f"{SHOP} {recorded}/shop/models.py:4" in pprof("-top", "-lines")


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_browser_shows_source_lines(recorded):
    window = Window(Path.cwd())
    try:
        window.start("-S", SHOP)
        window.wait_for(re.escape(SHOP))
        window.keys("a")
        window.wait_for(r"% +4 +total \+= i \* i")
    finally:
        window.tmux("kill-server")


@needs_python
def test_hostile_names_stay_text():
    name = "a;b\x1b[2J\n</script>"
    prof("record", PYTHON, "-c", f"{SPIN}\nnames = {{key: {name!r} for key in ('co_name', 'co_qualname', 'co_filename')"
         " if hasattr(work.__code__, key)}\nwork.__code__ = work.__code__.replace(**names); " + LONG_WORK)
    assert samples_by("sym")[name] > 0
    for command in (["report"], ["report", "-s", "srcline"], ["annotate"], ["script", "-F", "+srcline"],
                    ["export", "--format", "folded"]):
        result = prof(*command)
        assert "script>" in result.stdout and "\x1b" not in result.stdout + result.stderr


@needs_python
def test_top_shows_functions_without_being_asked_for_chains():
    job = write_job(Path.cwd() / "job")
    assert SHOP in prof("top", "--stdio", PYTHON, job, 0.3).stdout
    assert "[python]" not in prof("top", "--stdio", "--runtime-frames", PYTHON, job, 0.1).stdout


@needs_python
def test_a_capture_has_the_names():
    job = write_job(Path.cwd() / "job")
    prof("record", "-o", "capture", "--trigger", "signal", "--after", "0.1", "--max-captures", 1, "--",
         "sh", "-c", f"{PYTHON} {job} 0.3; kill -USR2 $PPID; exec sleep 30")
    assert samples_by("sym", "-i", next(Path().glob("capture.*")))[SHOP] > 0


@needs_root
@needs_python
def test_waiting_for_the_gil_is_a_state():
    prof("record", "--wall", PYTHON, "-c", f"""{SPIN}
import threading
threads = [threading.Thread(target=work, args=[4 * 10**6]) for _ in range(2)]
[thread.start() for thread in threads]; [thread.join() for thread in threads]""")
    wall = report()["events"][0]["wall"]
    main, *workers = sorted(wall["threads"], key=lambda thread: thread["tid"] != thread["pid"])
    assert main["states_ns"]["other"] > 0
    assert all(thread["states_ns"]["gil"] > 10 * thread["states_ns"]["lock"] for thread in workers)
    assert samples_by("sym", "--state", "gil").keys() == {"[gil]"}
    assert re.search(r"^#.* running .* gil ", prof("report").stdout, re.M)


def interpreters(*arguments, **options):
    return json.loads(prof("doctor", "--json", *arguments, **options).stdout)["checks"]["interpreters"]


@needs_python
def test_doctor_names_the_interpreters(spawn):
    version = run(PYTHON, "-c", "import sys; print('%d.%d' % sys.version_info[:2], end='')").stdout
    target = spawn(PYTHON, write_job(Path.cwd() / "job"), 60, stdout=subprocess.PIPE)
    target.stdout.readline()
    check = interpreters("-p", target.pid)
    [finding] = check["findings"]
    assert check["works"] == "yes"
    assert re.fullmatch(rf"Python {version} in /\S+ \(process {target.pid}\)", finding["message"])
    copy = shutil.copy(PYTHON, Path.cwd() / "python3")
    assert {"message": f"Python {version} in {copy} (on PATH)", "remedy": ""} in \
        interpreters(env={**os.environ, "PATH": str(Path.cwd())})["findings"]
    assert "no interpreter" in interpreters("-p", spawn("sleep", 60).pid)["findings"][0]["message"]
    assert interpreters("-p", 2**31 - 1)["works"] == "no"


CAUSES = ["unknown_version", "unsupported_build", "no_permission", "failed_check", "read_too_late"]


def gap(language, cause):
    return 0x7f1d << 48 | 7 << 45 | (language + 1) << 18 | CAUSES.index(cause) + 1


def write_gaps(*gaps):
    chains = [(IN_USER, 0x10, *frames) for frames in gaps]
    write_pipe(attr(CALLCHAIN), *(sample(0x10, len(chain), *chain) for chain in chains))


@pytest.mark.parametrize("cause", CAUSES)
def test_every_reader_says_how_many_samples_lack_frames_and_why(cause):
    write_gaps(*[[gap(1, cause)]] * 30, *[[]] * 70)
    quality = report()["quality"]
    [missing] = quality["missing_frames"]
    assert (missing["language"], missing["cause"], missing["samples"]) == ("Java", cause, 30) and missing["remedy"]
    assert f"30 samples without Java frames ({cause.replace('_', ' ')})" in quality["summary"]
    shutil.copy("perf.data", "other.data")
    for command in (["report"], ["annotate"], ["script"], ["script", "-G"], ["export", "--format", "folded"],
                    ["diff", "perf.data", "other.data"]):
        result = prof(*command)
        assert f"30.0% of samples lack Java frames: {missing['message']}" in result.stdout + result.stderr, command
    assert report("-i", "perf.data", "other.data")["quality"]["missing_frames"][0]["samples"] == 60


def test_a_few_failed_reads_are_counted_without_a_warning():
    write_gaps(*[[gap(0, "read_too_late")]] * 6, *[[]] * 400)
    quality = report()["quality"]
    assert quality["missing_frames"][0]["samples"] == 6
    assert "missing_frames" not in [shortfall["kind"] for shortfall in quality["shortfalls"]]
