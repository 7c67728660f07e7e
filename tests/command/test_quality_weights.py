"""The quality figures weigh samples as the shares do, and a file has one count of them."""
import re
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from harness import CORPUS, needs_corpus, needs_perf, needs_root, perf, prof, report
from test_export import folded, needs_pprof, pprof_top
from test_foreign import CALLCHAIN, IN_KERNEL, KERNEL, attr, record, sample, words, write_pipe
from test_html import Page, driver  # noqa: F401

ID, PERIOD, WEIGHT, DATA_SOURCE, FREQUENCY = 0x40, 0x100, 0x4000, 0x8000, 1 << 10
ROOT, UNNAMED = 0xffffffffc0000000, 0xffffffffc0001000
NAME_OF_ROOT = record(17, struct.pack("=QIHH", ROOT, 0x100, 1, 0) + b"ret_from_fork\0\0\0" + words(0, 0))


def write_samples(*groups, path="perf.data"):
    """Each group is a thread, an address and a list of periods."""
    write_pipe(attr(PERIOD | CALLCHAIN, flags=FREQUENCY), NAME_OF_ROOT,
               *(sample(address, period, 2, IN_KERNEL, address, tid=tid, mode=KERNEL)
                 for tid, address, periods in groups for period in periods))
    Path("perf.data").rename(path)


def margin_of(periods):
    return approx(98 / (round(sum(periods) ** 2 / sum(period ** 2 for period in periods)) + 1.96 ** 2) ** 0.5)


def shares(*flags):
    quality = report(*flags)["quality"]
    return [quality[key] for key in ("whole_stacks", "cut_stacks", "named_samples")]


def test_a_few_heavy_samples_set_the_figures():
    write_samples((1, ROOT, [1] * 1000), (2, UNNAMED, [900] * 10))
    assert shares() == approx([0.1, 0.9, 0.1])
    text = prof("report").stdout
    assert "1,010 samples, none lost; 10.0% whole stacks" in text and "; 10.0% named" in text
    assert "90.0% of stacks are cut" in text and "90.0% of samples have no name" in text
    assert "with 1,010 of unequal weight, which tell as much as 12," in text
    assert shares("--tid", 1) == [1, 0, 1] and shares("--tid", 2) == [0, 1, 0]


def test_many_light_samples_are_no_shortfall():
    write_samples((1, UNNAMED, [1] * 100), (1, ROOT, [10**6] * 200))
    assert report()["quality"]["shortfalls"] == []


def test_the_margin_is_that_of_the_chosen_samples_even_within_one_stack():
    rising, steady = [1] * 900 + [10**9] * 300, [5] * 400
    write_samples((1, ROOT, rising), (2, ROOT, steady))
    assert report()["quality"]["margin_points"] == margin_of(rising + steady)
    assert report("--tid", 2)["quality"]["margin_points"] == margin_of(steady)


def test_merged_recordings_weigh_by_their_periods():
    fast, slow = [1, 3] * 500, [60] * 100
    write_samples((1, ROOT, fast), path="fast")
    write_samples((2, UNNAMED, slow), path="slow")
    assert shares("-i", "fast", "slow") == approx([0.25, 0.75, 0.25])
    assert report("-i", "fast", "slow")["quality"]["margin_points"] == margin_of(fast + slow)


def test_a_memory_report_weighs_by_latency():
    event = bytearray(attr(PERIOD | WEIGHT | DATA_SOURCE))
    event[8] = 4  # a raw hardware event
    load_from_l1 = 0x10268100142
    write_pipe(bytes(event), NAME_OF_ROOT, *[sample(ROOT, 7, 1, load_from_l1, mode=KERNEL)] * 1000,
               *[sample(UNNAMED, 7, 300, load_from_l1, mode=KERNEL)] * 10)
    assert "75.0% of samples have no name" in prof("report", "--mem").stdout


@needs_corpus
@needs_perf
@pytest.mark.parametrize("name", ["basic-3.8", "callchain-fp-3.8", "fork-exit-3.8"])
def test_the_margin_of_a_real_counter(name):
    path = CORPUS / f"{name}.data"
    periods = list(map(int, perf("script", "-f", "-i", path, "-G", "-F", "period").stdout.split()))
    assert len(set(periods)) > 1 and report("-i", path)["quality"]["margin_points"] == margin_of(periods)


@pytest.fixture
def waiting(spawn):
    """A recording of a thread that naps all the time, beside sleepers that had begun before. Gives record's count."""
    sleepers = [str(spawn("sleep", 1000).pid) for _ in range(4)]
    napper = spawn(sys.executable, "-c", "import time\nprint(flush=True)\nwhile True: time.sleep(0.001)",
                   stdout=subprocess.PIPE)
    napper.stdout.readline()
    said = prof("record", "--wall", "-p", napper.pid, *sleepers, "--duration", 0.3).stderr
    return re.search(r"wrote perf.data: ([\d,]+) sample", said)[1]


@needs_root
def test_wall_time_is_judged_by_time_and_counted_as_record_did(waiting):
    time = Counter()
    for stack, microseconds in folded().items():
        time["[cut]" in stack] += microseconds
    quality = report()["quality"]
    assert quality["cut_stacks"] == approx(time[True] / time.total(), abs=0.001)
    assert quality["whole_stacks"] <= time[False] / time.total() + 0.001
    assert f"{quality['samples']:,}" == f"{report('--stats')['samples']:,}" == waiting
    for flags in (["--stdio"], ["--svg"], ["--stdio", "--state", "sleep"], ["--stdio", "--time", "0%-50%"]):
        text = re.sub(r"# Warning: .*", "", prof("report", *flags).stdout)
        assert re.findall(r"([\d,]+) samples?\b", text) == [waiting] and "Samples:" not in text


@needs_root
@pytest.mark.unsanitized
def test_the_page_counts_a_wait_once(waiting, driver):  # noqa: F811
    prof("report", "--html", "out.html")
    page = Page(driver, Path("out.html"))
    assert page["quality"].text.startswith(f"{waiting} sample") and "sample" not in page["chosen"].text
    mark = next(row for row in report("-s", "sym")["events"][0]["rows"] if row["sym"].startswith("[sleep]"))
    assert [row[1] for row in page.rows("rows") if row[4] == mark["sym"]] == [f"{mark['samples']:,}"]
    # No wait of the sleepers starts in this part, and they still fill it.
    page.pick("command", "sleep")
    page.mouse("strip", ("Pressed", 0.5, 10), ("Moved", 0.6, 10), ("Released", 0.7, 10))
    assert ["100.00%", "0"] in [row[2:4] for row in page.rows("rows")]


@needs_pprof
def test_an_export_of_a_hybrid_cpu_opens_with_all_its_cores():
    periods = {"cpu_core/cycles/P": 30, "cpu_atom/cycles/P": 700, "cpu_core/branches/": 5}
    records = []
    for number, name in enumerate(periods, 1):
        records += [attr(ID | PERIOD, config=10 + number, ids=[number]),
                    record(78, words(2, number) + name.encode().ljust(32, b"\0"))]
    write_pipe(*records, *(sample(0x100, number, period) for number, period in enumerate(periods.values(), 1)))
    assert "cycles:P is the sum over the types of core" in prof("export", "--format", "pprof", "-o", "out.pb.gz").stderr
    assert pprof_top()[0] == folded("--period").total() == folded("--period", "-e", "cycles").total() == 730
    for name, period in periods.items():
        assert pprof_top(f"-sample_index={name}")[0] == period == folded("--period", "-e", name).total()
    assert "this is cycles:P without cpu_core/branches/\n" in prof("export", "--format", "folded").stderr
