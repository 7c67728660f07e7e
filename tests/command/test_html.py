"""report --html in headless Chromium, and report --svg, held to report --json and to known answers."""
import json
import random
import re
import struct
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

import chromium
from harness import let_run, prof, report
from simulated_pmu import Scenario, needs_simulator, stepped
from test_flight import Recorder
from test_foreign import CALLCHAIN, IN_KERNEL, IN_USER, KERNEL, USER, attr, record, sample, words, write_pipe
from test_pt_report import record as record_trace

pytestmark = pytest.mark.unsanitized

ID, PERIOD, CGROUP = 0x40, 0x100, 1 << 21
ROW_HEIGHT = 18
HOSTILE = {b"</script><script>document.title='taken'</script>": None, b"\"a\" 'b' <img src=x> &amp; ]]>": None,
           b"bad\xff\xc3\x1b": r"bad\xff\xc3\x1b", "/* SCRIPT */ é\uffff".encode(): None}
NAMES = [b"ret_from_fork", b"serve", b"parse", b"copy", b"walk", b"flush", b"late", *HOSTILE]
# With how often each is sampled. The last is so light that it cannot be drawn.
STACKS = {(0, 1, 2, 3): 400, (0, 1, 2): 100, (0, 1, 4, 4, 4, 3): 200, (0, 5, 3): 150, (0, 6): 50,
          **{(0, 5, 7 + index): 25 for index in range(len(HOSTILE))}, (0, 1, 5): 1}
THREADS = {11: b"main", 12: b"</option>\"", 13: b"pool"}


def shown(name):
    return HOSTILE.get(name) or name.decode()


def address(function):
    return 0xffffffffc0000000 + 0x1000 * function


def make_samples():
    """Of the first event: (stack, thread, cgroup, time, period)."""
    rng = random.Random(1)
    return [(stack, rng.choice(list(THREADS)), rng.choice((5, 6)),
             2**60 + rng.randrange(8 * 10**8 if stack == (0, 6) else 0, 10**9),
             rng.randrange(2**32, 2**33) if count > 1 else 1) for stack, count in STACKS.items() for _ in range(count)]


SAMPLES = make_samples()


def write_recording(path):
    """Kernel symbol records name the functions. The second event's samples are in generated code."""
    def side_band(kind, body, name, tid=11, misc=0):
        return record(kind, body + name + bytes(8 - len(name) % 8) + words(tid << 32 | 11, 0, 1), misc)

    records = [attr(ID | PERIOD | CALLCHAIN | CGROUP, config=config, ids=[config - 1]) for config in (2, 3)]
    records += [side_band(3, words(tid << 32 | 11), name, tid) for tid, name in THREADS.items()]
    records += [side_band(19, words(5), b"/web"), side_band(19, words(6), b"/db"),
                side_band(1, words(11 << 32 | 11, 0x10000, 0x1000, 0), b"//anon", misc=USER)]
    records += [side_band(17, struct.pack("=QIHH", address(index), 0x100, 1, 0), name)
                for index, name in enumerate(NAMES)]
    for stack, tid, cgroup, time, period in SAMPLES:
        chain = [address(function) + 8 for function in reversed(stack)]
        records.append(record(9, words(chain[0], tid << 32 | 11, time, 1, period, len(chain) + 1, IN_KERNEL, *chain,
                                       cgroup), KERNEL))
    records += [record(9, words(0x10010, 11 << 32 | 11, 2**60 + 10**8, 2, 7, 2, IN_USER, 0x10010, 5), USER)] * 9
    records.append(record(2, words(1, 40, 11 << 32 | 11, 0, 1)))  # lost samples
    path.write_bytes(b"PERFILE2" + words(16) + b"".join(records))


def share(chosen, among=lambda stack: True):
    part, whole = (sum(period for stack, *_, period in SAMPLES if test(stack)) for test in (chosen, among))
    return part / whole


def percent(part, whole=1):
    return f"{round(10000 * part / whole) / 100:.2f}%"


def figures(chosen, among=lambda stack: True):
    """As the page writes them."""
    return [percent(share(chosen, among)), f"{sum(count for stack, count in STACKS.items() if chosen(stack)):,}"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "<b>.data"
    write_recording(path)
    prof("report", "-i", path, "--html", path.with_suffix(".html"))
    return path


@pytest.fixture(scope="module")
def driver():
    if not chromium.is_installed():
        pytest.skip("needs chromium, chromedriver and selenium")
    with chromium.start() as started:
        yield started


class Page:
    def __init__(self, driver, path):
        self.driver = driver
        chromium.open_page(driver, path)

    def __getitem__(self, name):
        return self.driver.find_element("id", name)

    def rows(self, table):
        return self.driver.execute_script(
            "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.textContent))", self[table])

    def click_text(self, parent, text):
        self[parent].find_element("xpath", f".//*[(self::td or self::th) and .='{text}']").click()

    def pick(self, picker, text):
        self[f"pick-{picker}"].find_element("xpath", f"option[starts-with(., '{text}')]").click()

    def mouse(self, name, *steps):
        """Each step is a type of event, a fraction of the element's width, and pixels from its top."""
        area = self[name].rect
        for kind, x, y in steps:
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": f"mouse{kind}", "x": area["x"] + x * area["width"], "y": area["y"] + y, "clickCount": 1,
                "button": "none" if len(steps) == 1 else "left"})

    def frame_at(self, x, depth):
        """The name, the binary, and the figures in its tooltip."""
        self.mouse("boxes", ("Moved", x, (depth + 0.5) * ROW_HEIGHT))
        found = re.match(r"(.*)\n(?:(.*)\n)?Total (\S+) \((\S+) sample", self["tip"].text)
        return found and [found[1], found[3], found[4]]

    def zoom(self, x, depth):
        self.mouse("boxes", *((kind, x, (depth + 0.5) * ROW_HEIGHT) for kind in ("Pressed", "Released")))

    def assert_table_equals_report(self, *flags, event=0):
        expected = report("--children", "-s", "dso,sym", *flags)["events"][event]
        whole = expected["period"]
        assert expected["rows"] and sorted(self.rows("rows")) == sorted([
            percent(row["period"], whole), f"{row['samples']:,}",
            percent(row["children_period"], whole), f"{row['children_samples']:,}",
            row["sym"].replace("\x1b", r"\x1b") + " (inlined)" * row.get("inlined", False),
            row["dso"].replace("\x1b", r"\x1b")] for row in expected["rows"])
        assert self["chosen"].text.startswith(f"{expected['samples']:,} samples")


@pytest.fixture
def page(driver, recording):
    yield Page(driver, recording.with_suffix(".html"))
    assert driver.get_log("browser") == []


def test_figures_names_and_quality_and_no_requests(page, driver, recording):
    page.assert_table_equals_report("-i", recording)
    assert {row[4] for row in page.rows("rows")} == set(map(shown, NAMES))
    assert page["chosen"].text == f"1,001 samples, {sum(taken[-1] for taken in SAMPLES):,} events"
    quality = report("-i", recording)["quality"]
    assert page["quality"].text == quality["summary"] and quality["shortfalls"][0]["message"] in page["notes"].text
    assert driver.title == "<b>.data - prof" and len(driver.find_elements("css selector", "script, img, b")) == 2
    events = [json.loads(entry["message"])["message"] for entry in driver.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in urls if not url.startswith(("data:", "chrome:"))} == {driver.current_url}


def test_widths_zoom_and_inverse(page, driver):
    serve = share(lambda stack: stack[1] == 1)
    assert page.frame_at(serve - 0.003, 2) == ["serve", *figures(lambda stack: stack[1] == 1)]
    assert page.frame_at(serve + 0.003, 2) == ["flush", *figures(lambda stack: stack[1] == 5)]
    assert "too narrow" in page["narrow"].text
    page.zoom(serve + 0.003, 2)
    copy = share(lambda stack: stack == (0, 5, 3), lambda stack: stack[1] == 5)
    assert page.frame_at(copy - 0.003, 3) == ["copy", *figures(lambda stack: stack == (0, 5, 3))]
    assert page.frame_at(copy + 0.003, 3)[0] in map(shown, HOSTILE)
    page["reset"].click()
    assert page.frame_at(0.01, 2)[0] == "serve"
    page["inverse"].click()
    assert page.frame_at(0.01, 1) == ["copy", *figures(lambda stack: stack[-1] == 3)]
    assert page.frame_at(0.01, 2) == ["parse", *figures(lambda stack: stack[-2:] == (2, 3))]


def test_narrow_frames_can_be_spread_out(driver):
    write_pipe(attr(0), *[sample(0x10)] * 3000, *[sample(0x1000 + index) for index in range(300)])
    prof("report", "--html", "out.html")
    page = Page(driver, Path("out.html"))
    assert page.frame_at(0.95, 1) == ["[300 narrow frames]", "9.09%", "300"]
    assert "200 of 301" in page["more"].text
    page.zoom(0.95, 1)
    assert page.frame_at(150.5 / 300, 2) == [hex(0x1000 + 150), "0.03%", "1"]


def test_search_counts_a_sample_once(page):
    page["search"].send_keys("^(walk|cop")
    assert "Invalid regular expression" in page["matched"].text
    page["search"].send_keys("y)$")
    assert page["matched"].text.startswith("Matched {} ({} samples".format(*figures(lambda stack: 3 in stack)))
    assert [row[4] for row in page.rows("rows")] == ["copy", "walk"]


def test_sorting_and_neighbours(page):
    assert [row[4] for row in page.rows("rows")[:2]] == ["copy", "parse"]
    page.click_text("columns", "Total")
    assert [row[4] for row in page.rows("rows")[:2]] == ["ret_from_fork", "copy"]
    for descending in (False, True):
        page.click_text("columns", "Function")
        assert [row[4] for row in page.rows("rows")] == sorted(map(shown, NAMES), reverse=descending)

    page.click_text("rows", "copy")
    assert page.rows("callers") == [
        [*figures(lambda stack: stack[-2:] == (caller, 3), lambda stack: 3 in stack), shown(NAMES[caller])]
        for caller in (2, 4, 5)]
    page.click_text("callers", "parse")
    assert page.rows("callees") == [[*figures(lambda stack: stack == whole, lambda stack: 2 in stack), name]
                                    for whole, name in (((0, 1, 2, 3), "copy"), ((0, 1, 2), "[self]"))]
    page.click_text("rows", "walk")
    assert (page.rows("callers"), page.rows("callees")) == ([["100.00%", "200", "serve"]], [["100.00%", "200", "copy"]])
    page["graph-callers"].click()
    assert [page.frame_at(0.99, depth)[0] for depth in (2, 3)] == ["walk", "serve"]


def test_pickers(page, recording):
    page.pick("thread", "12:</option>")
    page.assert_table_equals_report("-i", recording, "--tid", 12)
    page.pick("cgroup", "/db")
    assert sum(int(row[1]) for row in page.rows("rows")) == sum(taken[1:3] == (12, 6) for taken in SAMPLES)
    page.pick("thread", "All")
    page.pick("cgroup", "All")
    page.pick("event", report("-i", recording)["events"][1]["name"])
    page.assert_table_equals_report("-i", recording, event=1)
    assert [page.frame_at(0.5, depth)[0] for depth in (1, 2)] == ["[cut]", "0x10010"] and "· JIT" in page["tip"].text


def test_time_range(page, recording):
    page.mouse("strip", ("Pressed", 0.605, 9), ("Moved", 0.305, 9), ("Released", 0.305, 9))
    page.assert_table_equals_report("-i", recording, "--time", "30%-61%")
    page.assert_table_equals_report("-i", recording, *page["range-flag"].text.split())
    assert "late" not in page["rows"].text
    page["all-time"].click()
    assert "late" in page["rows"].text


def test_merged_recordings_have_no_strip(driver, recording):
    write_recording(Path("other.data"))
    inputs = ("-i", recording, "-i", "other.data")
    prof("report", *inputs, "--html", "out.html")
    page = Page(driver, Path("out.html"))
    page.assert_table_equals_report(*inputs)
    assert page["chosen"].text.startswith("2,002") and not page["strip"].is_displayed()


def test_a_real_recording_with_inlines_in_the_dark(driver, build):
    prof("record", "-e", "cpu-clock:u", "--", build("inlined.cpp"), 0.15)
    prof("report", "--html", "out.html", "--full-names", "--time", "10%-90%")
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                           {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    page = Page(driver, Path("out.html"))
    page.assert_table_equals_report("--time", "10%-90%")
    assert "mix (inlined)" in page["rows"].text
    body = driver.find_element("tag name", "body")
    dark = body.value_of_css_property("background-color")
    page["theme"].click()
    assert dark != body.value_of_css_property("background-color") == "rgba(255, 255, 255, 1)"


def test_a_capture_opens_with_its_trigger(driver, build, spawn):
    process = spawn(build("split.c"), 60)
    recorder = Recorder(spawn, "-p", process.pid, "--before", 600, "--after", 0.05)
    let_run(process, 0.05)
    path = recorder.capture()
    prof("report", "-i", path, "--html", "out.html", "--svg", "out.svg")
    page = Page(driver, Path("out.html"))
    page.assert_table_equals_report("-i", path)
    assert page["notes-summary"].text.startswith("Trigger:") and page["strip"].is_displayed()
    assert ">Trigger:" in Path("out.svg").read_text()


@needs_simulator
def test_a_trace_has_every_instruction_and_no_strip(driver):
    scenario = Scenario(stepped())
    scenario.migrate()
    record_trace(scenario)
    prof("report", "--html", "out.html")
    page = Page(driver, Path("out.html"))
    page.assert_table_equals_report()
    assert not page["strip"].is_displayed()


def test_svg_says_what_its_shares_are_of_and_which_flags_did_nothing(recording):
    event = report("-i", recording, "--tid", 12)["events"][0]
    done = prof("report", "-i", recording, "--svg", "--tid", 12, "--sort", "dso", "-G")
    assert f"The filters keep {percent(event['period'], event['unfiltered_period'])} of the event" in done.stdout
    assert "ignore --sort and --call-graph" in done.stderr
    plain = prof("report", "-i", recording, "--svg")
    assert "filters" not in plain.stdout and plain.stderr == ""


def test_svg_widths(recording):
    text = prof("report", "-i", recording, "--svg").stdout
    drawn = Counter()
    for group in ElementTree.fromstring(text).iterfind(".//{*}g[{*}title]"):
        if "kernel" in group.get("class"):
            name, samples = re.fullmatch(r"(.*) \((\S+) samples?, \S+%\)", group.findtext("{*}title")).groups()
            drawn[name, int(samples.replace(",", ""))] += float(group.find("{*}rect").get("width"))
    expected = Counter()
    for prefix in {stack[:size] for stack in list(STACKS)[:-1] for size in range(1, len(stack) + 1)}:
        samples = sum(count for stack, count in STACKS.items() if stack[:len(prefix)] == prefix)
        expected[shown(NAMES[prefix[-1]]).replace("\uffff", "\ufffd"), samples] += (
            1200 * share(lambda stack: stack[:len(prefix)] == prefix))
    assert dict(drawn) == pytest.approx(dict(expected), abs=0.02)
    assert "Frames under 0.04%" in text and 'class="jit' in text


@pytest.mark.parametrize("flags, status, message", [
    (["--html", "perf.data"], 2, "is a recording"), (["--svg", "a", "--json"], 2, "no other kind"),
    (["--html", "a", "--svg", "a"], 2, "a file each"), (["--html", "/dev/full"], 1, "cannot write /dev/full")])
def test_refusals(flags, status, message):
    write_recording(Path("perf.data"))
    assert message in prof("report", *flags, status=status).stderr
    assert report()["events"][0]["samples"] == len(SAMPLES)


def test_wall_time_has_a_picker_of_states(driver, build):
    prof("record", "--wall", "--", build("waits.c", "-fomit-frame-pointer"), "mix", 100)
    prof("report", "--html", "wall.html")
    page = Page(driver, Path("wall.html").resolve())
    state = report("-s", "state")["events"][0]["rows"][0]["state"]
    page.pick("state", state)
    expected, = report("--state", state, "--children", "-s", "dso,sym")["events"]
    assert sorted(row[2] for row in page.rows("rows")) == sorted(
        percent(row["children_period"], expected["period"]) for row in expected["rows"])
    assert driver.get_log("browser") == []
