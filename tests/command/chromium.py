"""Headless Chromium on pages in files, for the tests and the benchmarks."""
import os
import shutil
import time
from pathlib import Path
from typing import Any

try:
    from selenium import webdriver  # type: ignore
    from selenium.webdriver.chrome.service import Service  # type: ignore
except ImportError:
    webdriver = None

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1440,1000"]


def is_installed() -> bool:
    return bool(webdriver and shutil.which("chromium") and shutil.which("chromedriver"))


def start() -> Any:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


def open_page(driver: Any, path: Path) -> float:
    """Gives the seconds until the page had been drawn."""
    started = time.perf_counter()
    driver.get(path.resolve().as_uri())
    driver.execute_async_script("""
        const done = arguments[0];
        const wait = () => requestAnimationFrame(document.body.ariaBusy === 'false' ? () => setTimeout(done) : wait);
        wait();""")
    return time.perf_counter() - started
