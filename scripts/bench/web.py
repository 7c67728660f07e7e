"""The size of report --html's page, and how long Chromium takes to show it."""
import importlib
import json
import statistics
import sys
from pathlib import Path
from typing import Iterator

from inputs import by_perf
from measure import Bench, Figure, duration, output_of, race, require

MOST_MB = 10
MOST_SECONDS = 2


def page(bench: Bench) -> Iterator[Figure]:
    sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "command"))
    chromium = importlib.import_module("chromium")
    require(chromium.is_installed(), "it needs chromium, chromedriver and selenium")
    recording = by_perf(bench, "service-fp")
    path = bench.directory / "page.html"
    writing, = race(bench.runs, [bench.prof, "report", "-i", recording, "--html", path])
    event = json.loads(output_of(bench.prof, "report", "--json", "-s", "dso,sym", "-i", recording))["events"][0]
    times = []
    for _ in range(bench.runs):
        with chromium.start() as driver:
            times.append(chromium.open_page(driver, path))
            chosen = driver.find_element("id", "chosen").text
            own = driver.execute_script("return [...rows.rows].map(row => row.cells[1].textContent)")
        require(chosen.startswith(f"{event['samples']:,} samples"), f"the page has {chosen}")
        require(own[:50] == [f"{row['samples']:,}" for row in event["rows"][:50]], "the page's table differs")
    size, seconds = path.stat().st_size / 1e6, statistics.median(times)
    path.unlink()
    yield Figure("`report --html`, service-fp", duration(writing.seconds), "", f"{writing.peak_mb:.0f} MB at peak")
    yield Figure("the page's size", f"{size:.2f} MB", "", "", f"under {MOST_MB} MB", size < MOST_MB)
    yield Figure("opening it in Chromium", duration(seconds), "", "", f"under {MOST_SECONDS} s", seconds < MOST_SECONDS)
