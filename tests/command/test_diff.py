"""prof diff on real recordings, on seeded ones whose answer is known, and its page in headless Chromium."""
import json
import random
import re
import shutil
import struct
from pathlib import Path

import pytest

import chromium
from harness import needs_perf, needs_root, perf, prof, report
from test_foreign import CALLCHAIN, IN_KERNEL, KERNEL, attr, record, words

PERIOD, MS = 0x100, 10**6
HOSTILE = "</script><b>\x1b[2J"
COSTS = {"main;parse": 300, "main;serve;copy": 200, "main;serve": 100, **{f"main;f{n}": 60 / n for n in range(1, 30)}}


def write_costs(path, costs, seed=None, period=MS, config=0):
    """`costs` are milliseconds by stack. With a seed, samples fall at random. Kernel symbol records give the names."""
    rng = random.Random(seed)
    names = sorted({name for stack in costs for name in stack.split(";")})
    address = {name: 0xffffffffc0000000 + 0x1000 * index for index, name in enumerate(names)}
    records = [attr(PERIOD | CALLCHAIN, config=config)]
    for name in names:
        text = name.encode() + bytes(8 - len(name) % 8)
        records.append(record(17, struct.pack("=QIHH", address[name], 0x100, 1, 0) + text + words(1 << 32 | 1, 0)))
    for stack, cost in costs.items():
        chain = [address[name] + 8 for name in reversed(stack.split(";"))]
        spent = 0
        while (spent := spent + period * (1 if seed is None else rng.expovariate(1))) <= cost * MS:
            body = words(chain[0], 1 << 32 | 1, 1 + int(spent), period, len(chain) + 1, IN_KERNEL, *chain)
            records.append(record(9, body, KERNEL))
    Path(path).write_bytes(b"PERFILE2" + words(16) + b"".join(records))
    return path


def diff(*arguments, **options):
    return json.loads(prof("diff", "--json", *arguments, **options).stdout)


def marks(result, measure="self"):
    return {row["sym"]: row[measure]["verdict"] for row in result["functions"] if row[measure]["verdict"] != "same"}


def kinds(result):
    return {warning["kind"] for warning in result["warnings"]}


def test_the_tripled_function_alone_is_marked_across_rates():
    write_costs("a", COSTS, 1)
    write_costs("b", {**COSTS, "main;serve;copy": 600}, 2, period=MS // 4)
    result = diff("a", "b")
    assert marks(result) == {"copy": "more"}
    assert marks(result, "total") == {"copy": "more", "serve": "more", "main": "more"}
    assert (result["noise_from"], result["unit"], result["whole"]["verdict"]) == ("sampling", "ns", "more")
    for side, path in (("old", "a"), ("new", "b")):
        rows = report("-i", path, "-s", "sym")["events"][0]["rows"]
        assert {row["sym"]: row["self"][side] for row in result["functions"] if row["self"][side]} == \
            {row["sym"]: row["period"] for row in rows}
    assert marks(diff("b", "a")) == {"copy": "less"}


@pytest.mark.unsanitized
def test_alike_recordings_are_seldom_marked():
    flagged = 0
    for seed in range(40):
        result = diff(write_costs("a", COSTS, 2 * seed), write_costs("b", COSTS, 2 * seed + 1, period=2 * MS))
        flagged += bool(marks(result) or marks(result, "total") or result["whole"]["verdict"] != "same")
    assert flagged <= 2


def test_the_spread_of_runs_is_noise():
    for name, factor in {"a1": 1, "a2": 1.5, "a3": 0.8, "b1": 1.6, "b2": 1.1, "b3": 1.4}.items():
        write_costs(name, {stack: cost * factor for stack, cost in COSTS.items()})
    assert diff("a1", "b1", "--fail-above", "5", status=4)["gate"]["outcome"] == "failed"
    result = diff("--old", "a1", "a2", "--new=b1", "b2", "b3", "--fail-above", "5%", "--old", "a3")
    assert (result["old"], result["new"]) == (["a1", "a2", "a3"], ["b1", "b2", "b3"])
    assert (marks(result), result["noise_from"], result["gate"]["outcome"]) == ({}, "runs", "inconclusive")


def test_text_gate_and_filters():
    write_costs("perf.data.old", {**COSTS, f"main;{HOSTILE}": 50})
    write_costs("perf.data", {**COSTS, "main;serve;copy": 600})
    result = prof("diff", "--fail-above", "10", status=4)
    assert "only sampling error is known" in result.stdout and "regression: the cost rose" in result.stderr
    assert re.search(r"^more +200 ms +600 ms +\+400 ms +\+200.0% .* copy$", result.stdout, re.M)
    assert re.search(r"^less +50.0 ms +0 .*<b>\\x1b\[2J \(only in old\)$", result.stdout, re.M)
    assert "\x1b" not in result.stdout and "f29" not in result.stdout and "f29" in prof("diff", "--all").stdout
    assert "no regression above 50%" in prof("diff", "--fail-above", "50").stderr
    assert diff("-S", "serve", "--fail-above", "0")["whole"]["change"] == 0
    assert diff("-S", "serve", "--children", "--fail-above", "120", status=4)["whole"]["new"] == 700 * MS
    assert diff("--time", "0,0.1", "--per-second", "-S", "parse")["whole"]["new"] == pytest.approx(1e9, rel=0.02)
    assert not diff("--max-stack", "1", "-S", "serve", "--children")["whole"]["change"]
    assert "did you mean 'copy'" in prof("diff", "-S", "copi", "--fail-above", "1", status=1).stderr
    assert "no sample fell in command 'x'" in prof("diff", "-c", "x", status=1).stderr


@pytest.mark.parametrize("arguments, status, message", [
    (["a"], 2, "takes two recordings"),
    (["a", "./a"], 2, "the same file"),
    (["--old", "a"], 2, "no new recording"),
    (["--old", "--new", "a"], 2, "--old needs a value"),
    (["b", "--old", "a", "--new", "b"], 2, "follows neither"),
    (["a", "b", "--fail-above", "-1"], 2, "not a percentage"),
    (["a", "b", "--html", "a"], 2, "would overwrite"),
    (["a", "absent"], 1, "cannot open absent"),
    (["a", "faults"], 1, "cannot compare different events"),
    (["a", "b", "-e", "cycles"], 1, "no event 'cycles'"),
    (["a", "empty", "--fail-above", "5"], 1, "empty has no samples"),
    (["a", "cut", "--fail-above", "5"], 3, "cut"),
])
def test_bad_input(arguments, status, message):
    for name, costs, config in (("a", {"f": 9}, 0), ("b", {"f": 99}, 0), ("faults", {"f": 9}, 2), ("empty", {}, 0)):
        write_costs(name, costs, config=config)
    Path("cut").write_bytes(Path("b").read_bytes()[:-20])
    assert message in prof("diff", *arguments, status=status).stderr


@pytest.mark.unsanitized
def test_a_rebuilt_and_renamed_program(build):
    shutil.copy(build("fixed_work.c"), "before")
    shutil.copy(build("fixed_work.c", "-DSLOW=3"), "after")
    prof("record", "-e", "cpu-clock", "-F", "4000", "-o", "a", "./before", "100")
    prof("record", "-e", "task-clock", "-F", "2500", "-o", "b", "./after", "100")
    result = diff("a", "b")
    rows = {row["sym"]: row for row in result["functions"]}
    assert rows["work_3"]["dso"] == "before -> after" and marks(result)["work_3"] == "more"
    # A busy machine may slow a whole run.
    ratio = {name: rows[name]["self"]["new"] / rows[name]["self"]["old"] for name in ("work_1", "work_3")}
    assert 2 < ratio["work_3"] / ratio["work_1"] < 4.5
    assert "duration" not in kinds(result)


@needs_root
@pytest.mark.unsanitized
def test_a_longer_sleep_in_wall_time(build):
    for name, sleep_us in {"a1": 50000, "b1": 250000, "a2": 50000, "b2": 250000}.items():
        prof("record", "--wall", "-o", name, build("fixed_work.c"), "1", sleep_us)
    result = diff("--old", "a1", "a2", "--new", "b1", "b2", "--state", "sleep")
    nap = next(row["total"] for row in result["functions"] if row["sym"] == "nap")
    assert result["wall"] and nap["change"] == pytest.approx(200 * MS, rel=0.3)
    assert "waits" in kinds(diff("a1", "b1")) and "waits" not in kinds(result)
    assert "different events" in prof("diff", "a1", write_costs("cpu", {"f": 9}), status=1).stderr


@needs_root
@pytest.mark.unsanitized
@pytest.mark.parametrize("ending", ["--duration", "sleep"])
def test_wall_time_of_a_fixed_length_cannot_pass_a_gate(spawn, ending):
    idle, busy = spawn("sleep", "60"), spawn("sh", "-c", "while :; do :; done")
    for name, process in {"idle": idle, "busy": busy}.items():
        prof("record", "--wall", "-o", name, "-p", process.pid, ending, "0.2")
    busy.kill()
    assert "nothing to judge" in prof("diff", "idle", "busy", "--fail-above", 5, status=1).stderr
    assert "only counts threads" in prof("diff", "idle", "busy").stdout
    assert "waits" not in kinds(diff("idle", "busy", "--state", "running"))
    prof("diff", "idle", "busy", "--fail-above", 5, "--state", "running", status=4)


@needs_perf
def test_recordings_of_a_running_process_by_both_recorders(build, spawn):
    busy = spawn(build("split.c"), "60")
    prof("record", "-e", "cpu-clock", "-o", "a", "-p", busy.pid, "--duration", "0.2")
    perf("record", "-e", "cpu-clock", "-o", "b", "-p", busy.pid, "--", "sleep", "0.8")
    result = diff("a", "b")
    assert {"duration", "call_chains"} <= kinds(result) and "total" not in result["functions"][0]
    assert result["functions"][0]["sym"] == "burn"
    result = diff("a", "b", "--per-second")
    assert "duration" not in kinds(result) and 0 < result["whole"]["new"] < 1.1e9


@pytest.mark.unsanitized
@pytest.mark.skipif(not chromium.is_installed(), reason="needs chromium, chromedriver and selenium")
def test_the_page_shows_what_rose_and_what_vanished():
    write_costs("a1", {"main;copy": 200, f"main;{HOSTILE}": 300, "main;same": 100})
    shutil.copy("a1", "a2")
    write_costs("b", {"main;copy": 600, "main;same": 100}, period=MS // 2)
    assert "CPU time per run" in prof("diff", "--old", "a1", "a2", "--new", "b", "--html", "page.html").stdout
    with chromium.start() as driver:
        def box_at(x):
            """The tooltip's lines and the colour's red less its blue, below the root, [cut] and main."""
            return driver.execute_script("""
                const canvas = document.getElementById('boxes'), area = canvas.getBoundingClientRect();
                const x = arguments[0] * area.width, y = 3 * 18 + 3;
                canvas.dispatchEvent(new MouseEvent('mousemove', {clientX: area.x + x, clientY: area.y + y}));
                const [red, , blue] = canvas.getContext('2d').getImageData(x, y, 1, 1).data;
                return [[...document.getElementById('tip').children].map(line => line.textContent), red - blue];""", x)

        chromium.open_page(driver, Path("page.html"))
        (rose, red), (gone, blue), (same, grey) = map(box_at, (0.55, 0.85, 0.99))
        assert (rose[0], rose[2]) == ("copy", "On this path: 200 ms → 600 ms (+200.0%)")
        assert (gone[0], gone[2]) == (r"</script><b>\x1b[2J", "On this path: 300 ms → 0 (-100.0%)")
        assert same[0] == "same" and red > 50 and blue < -50 and abs(grey) < 25
        assert driver.find_element("css selector", "#rows tr").text.startswith("200 ms 600 ms +400 ms +200.0%")
        driver.find_element("css selector", "#widths [value='1']").click()
        assert [box_at(x)[0][0] for x in (0.8, 0.9)] == ["copy", "same"]
        assert [line for line in driver.get_log("browser") if line["level"] == "SEVERE"] == []
