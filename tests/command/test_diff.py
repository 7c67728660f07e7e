"""prof diff on real recordings, on seeded ones whose answer is known, and its page in headless Chromium."""
import json
import random
import re
import shutil
import struct
from pathlib import Path

import pytest

import chromium
from harness import needs_perf, needs_root, perf, prof, report, while_running
from test_foreign import CALLCHAIN, IN_KERNEL, KERNEL, attr, record, words

PERIOD, MS = 0x100, 10**6
ENABLE_ON_EXEC = 1 << 12
HOSTILE = "</script><b>\x1b[2J"
COSTS = {"main;parse": 300, "main;serve;copy": 200, "main;serve": 100, **{f"main;f{n}": 60 / n for n in range(1, 30)}}


def write_costs(path, costs, seed=None, period=MS, config=0, flags=ENABLE_ON_EXEC, more=()):
    """`costs` are milliseconds by stack, spread over as long as the largest takes. With a seed, samples fall at random.

    Kernel symbol records give the names. `more` records come last.
    """
    rng = random.Random(seed)
    names = sorted({name for stack in costs for name in stack.split(";")})
    address = {name: 0xffffffffc0000000 + 0x1000 * index for index, name in enumerate(names)}
    event = bytearray(attr(PERIOD | CALLCHAIN, config=config, flags=flags))
    event[24:32] = words(period)
    records = [event]
    for name in names:
        text = name.encode() + bytes(8 - len(name) % 8)
        records.append(record(17, struct.pack("=QIHH", address[name], 0x100, 1, 0) + text + words(1 << 32 | 1, 0)))
    for stack, cost in costs.items():
        chain = [address[name] + 8 for name in reversed(stack.split(";"))]
        spent = 0
        while (spent := spent + period * (1 if seed is None else rng.expovariate(1))) <= cost * MS:
            time = 1 + int(spent * max(costs.values()) / cost)
            body = words(chain[0], 1 << 32 | 1, time, period, len(chain) + 1, IN_KERNEL, *chain)
            records.append(record(9, body, KERNEL))
    Path(path).write_bytes(b"PERFILE2" + words(16) + b"".join([*records, *more]))
    return path


def scaled(factor):
    return {stack: cost * factor for stack, cost in COSTS.items()}


def diff(*arguments, **options):
    return json.loads(prof("diff", "--json", *arguments, **options).stdout)


def marks(result, measure="self"):
    return {row["sym"]: row[measure]["verdict"] for row in result["functions"] if row[measure]["verdict"] != "same"}


def kinds(result):
    """The stacks of write_costs() are all in the kernel, and so lack their user part."""
    return {warning["kind"] for warning in result["warnings"] if "could not read the user" not in warning["message"]}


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
def test_alike_recordings_are_seldom_marked_on_a_machine_whose_speed_varies():
    flagged = 0
    for seed in range(40):
        slowed = scaled(random.Random(seed).uniform(0.75, 1.4))
        result = diff(write_costs("a", COSTS, 2 * seed), write_costs("b", slowed, 2 * seed + 1, period=2 * MS))
        flagged += bool(marks(result) or marks(result, "total") or result["whole"]["verdict"] != "same")
    assert flagged <= 2


def test_the_gate_says_what_one_recording_a_side_cannot_tell():
    write_costs("a", COSTS)
    write_costs("b", scaled(1.25))
    result = diff("a", "b", "--fail-above", 5, status=1)
    assert (marks(result), result["gate"]["outcome"]) == ({}, "undecided")
    assert "slower machine" in result["gate"]["reason"] and result["shared_shift_percent"] == pytest.approx(25, abs=3)
    assert marks(diff("a", write_costs("c", {**scaled(1.25), "main;serve": 375}))) == {"serve": "more"}


def test_lost_samples_are_made_up_for():
    write_costs("a", {"f": 1000})
    for name, lost in {"same": 500, "slower": 1000}.items():
        write_costs(name, {"f": 500}, more=[record(2, words(0, lost, 1 << 32 | 1, 9))])
    assert diff("a", "same", "--fail-above", 5)["whole"]["new"] == pytest.approx(1000 * MS)
    assert diff("same", "a", "--fail-above", 5)["gate"]["outcome"] == "passed"
    result = diff("a", "slower", "--fail-above", 5, status=4)
    assert result["whole"]["percent"] == pytest.approx(50) and kinds(result) == {"loss"}


def test_throttled_time_is_made_up_for():
    def mark(kind, ms):
        return record(kind, words(ms * MS, 0, 7, 1 << 32 | 1, ms * MS))

    # The task slept through the last pause.
    lengths = [3] * 199 + [5000]
    pauses = [mark(5, 10 * index) + mark(6, 10 * index + ms) for index, ms in enumerate(lengths)]
    write_costs("a", {"f": 1000})
    result = diff("a", write_costs("b", {"f": 900}, more=pauses), "--fail-above", 5, status=1)
    assert result["whole"]["new"] == pytest.approx(1500 * MS) and "throttled" in result["gate"]["reason"]
    diff("a", "b", "--fail-above", 60)
    diff("a", write_costs("c", {"f": 1300}, more=pauses), "--fail-above", 5, status=4)
    write_costs("faults", {"f": 1000}, config=2)
    write_costs("fewer", {"f": 900}, config=2, more=pauses)
    assert "unknown part" in prof("diff", "faults", "fewer", "--fail-above", 5, status=1).stderr


def test_a_saturated_server_is_judged_by_its_work():
    for name in ("a", "a2", "b", "b2"):
        write_costs(name, COSTS, flags=0)
    for flags in ([], ["--per-second"]):
        assert "the work done is unknown" in prof("diff", "a", "b", "--fail-above", 5, *flags, status=1).stderr
        diff("a", "b", "--fail-above", 5, "--work", "7,7", *flags)
    assert kinds(diff("a", "b")) == {"work"}
    result = diff("a", "b", "--fail-above", 5, "--work", "5k, 1,000", status=4)
    assert (result["per"], result["work"], kinds(result)) == ("unit", {"old": [5000], "new": [1000]}, set())
    parse = next(row["self"] for row in result["functions"] if row["sym"] == "parse")
    assert (parse["old"], parse["new"], parse["verdict"]) == (60_000, 300_000, "more")
    text = prof("diff", "--old", "a", "a2", "--new", "b", "b2", "--work", "1000,3000,500,1500", "-S", "parse").stdout
    assert "work 500, 1500" in text and "CPU time per unit of work: 150 us -> 300 us" in text


def test_a_service_with_time_to_spare_is_judged_per_second():
    for name, seconds, gap_ms in (("a", 10, 10), ("same", 20, 10), ("slower", 5, 5)):
        samples = [record(9, words(0x1000, 1 << 32 | 1, ms * MS, MS, 0), KERNEL)
                   for ms in range(1, 1000 * seconds, gap_ms)]
        write_costs(name, {}, flags=0, more=samples)
    assert "if the load was the same" in prof("diff", "a", "same", "--per-second", "--fail-above", 5).stderr
    prof("diff", "a", "slower", "--per-second", "--fail-above", 5, status=4)


def test_the_spread_of_runs_is_noise():
    for name, factor in {"a1": 1, "a2": 1.5, "a3": 0.8, "b1": 1.6, "b2": 1.1, "b3": 1.4}.items():
        write_costs(name, scaled(factor))
    assert diff("a1", "b1", "--fail-above", "5", status=4)["gate"]["outcome"] == "failed"
    result = diff("--old", "a1", "a2", "--new=b1", "b2", "b3", "--fail-above", "5%", "--old", "a3")
    assert (result["old"], result["new"]) == (["a1", "a2", "a3"], ["b1", "b2", "b3"])
    assert (marks(result), result["noise_from"], result["gate"]["outcome"]) == ({}, "runs", "inconclusive")


def test_text_gate_and_filters():
    write_costs("perf.data.old", {**COSTS, f"main;{HOSTILE}": 50})
    write_costs("perf.data", {**COSTS, "main;serve;copy": 600})
    result = prof("diff", "--fail-above", "10", status=4)
    assert "that all functions share" in result.stdout and "regression: the cost rose" in result.stderr
    assert re.search(r"^more +200 ms +600 ms +\+400 ms +\+200.0% .* copy$", result.stdout, re.M)
    assert re.search(r"^less +50.0 ms +0 .*<b>\\x1b\[2J \(only in old\)$", result.stdout, re.M)
    assert "\x1b" not in result.stdout and "f29" not in result.stdout and "f29" in prof("diff", "--all").stdout
    assert "no regression above 50%" in prof("diff", "--fail-above", "50").stderr
    assert diff("-S", "serve", "--fail-above", "0")["whole"]["change"] == 0
    assert diff("-S", "serve", "--children", "--fail-above", "120", status=4)["whole"]["new"] == 700 * MS
    assert diff("--time", "0,0.1", "--per-second", "-S", "copy")["whole"]["new"] == pytest.approx(1e9, rel=0.02)
    assert "by --time" in prof("diff", "--time", "0,0.1", "--fail-above", 5, status=1).stderr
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
    (["a", "b", "--work", "5,0"], 2, "'0' in --work is not an amount"),
    (["a", "b", "--work", "12,500,3,200"], 2, "ambiguous"),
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
    assert rows["work_3"]["dso"] == "before -> after" and not {"duration", "work"} & kinds(result)
    # The machine's load decides the costs, so they are checked against report's.
    for side, path in (("old", "a"), ("new", "b")):
        shares = {row["sym"]: row["period"] for row in report("-i", path, "-s", "sym")["events"][0]["rows"]}
        assert rows["work_3"]["self"][side] / rows["work_1"]["self"][side] == \
            pytest.approx(shares["work_3"] / shares["work_1"])


@pytest.mark.unsanitized
def test_only_a_whole_command_is_known_work(build, spawn):
    job = [build("fixed_work.c"), 20]
    busy = spawn(build("split.c"), "60")
    prof("record", "-o", "whole", *job)
    prof("record", "-o", "again", *job)
    prof("record", "-o", "attached", "-p", busy.pid, "--", *while_running(busy, 0.06))
    busy.kill()
    prof("record", "-o", "stopped", "--duration", "0.5", job[0], 10**6)
    prof("diff", "whole", "again", "--fail-above", 10**6)
    for name, reason in {"attached": "already running", "stopped": "to its own end"}.items():
        assert reason in prof("diff", "whole", name, "--fail-above", 10**6, status=1).stderr


@needs_root
@pytest.mark.unsanitized
def test_a_longer_sleep_in_wall_time(build):
    for name, sleep_us in {"a1": 50000, "b1": 250000, "a2": 50000, "b2": 250000}.items():
        prof("record", "--wall", "-o", name, build("fixed_work.c"), "1", sleep_us)
    result = diff("--old", "a1", "a2", "--new", "b1", "b2", "--state", "sleep")
    nap = next(row["total"] for row in result["functions"] if row["sym"] == "nap")
    # A sleep may end late, but never early.
    assert result["wall"] and nap["old"] > 45 * MS and nap["new"] > 225 * MS
    slept = [report("-i", name, "--state", "sleep")["events"][0]["rows"] for name in ("b1", "b2")]
    assert result["whole"]["new"] == pytest.approx(sum(row["period"] for rows in slept for row in rows) / 2)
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
    assert "nothing to judge" in prof("diff", "idle", "busy", "--fail-above", 5, "--work", "1,1", status=1).stderr
    assert "only counts threads" in prof("diff", "idle", "busy").stdout
    part = ["idle", "busy", "--state", "running"]
    assert "work done is unknown" in prof("diff", *part, "--fail-above", 5, status=1).stderr
    result = diff(*part, "--work", "1,1")
    assert not {"waits", "work"} & kinds(result) and result["whole"]["new"] > 0


@needs_perf
def test_recordings_of_a_running_process_by_both_recorders(build, spawn):
    busy = spawn(build("split.c"), "60")
    prof("record", "-e", "cpu-clock", "-o", "a", "-p", busy.pid, "--", *while_running(busy, 0.1))
    perf("record", "-e", "cpu-clock", "-o", "b", "-p", busy.pid, "--", *while_running(busy, 0.4))
    result = diff("a", "b")
    assert {"work", "call_chains"} <= kinds(result) and "total" not in result["functions"][0]
    assert result["functions"][0]["sym"] == "burn"
    result = diff("a", "b", "--per-second")
    assert not {"duration", "work"} & kinds(result) and result["per"] == "second" and result["whole"]["new"] > 0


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
        prof("diff", "a1", "a2", "--work", "100,50", "--html", "work.html")
        chromium.open_page(driver, Path("work.html"))
        assert driver.title.startswith("CPU time per unit of work: 6.00 ms -> 12.0 ms")
        assert box_at(0.99)[0][2] == "On this path: 1 ms → 2 ms (+100.0%)"
        assert [line for line in driver.get_log("browser") if line["level"] == "SEVERE"] == []
