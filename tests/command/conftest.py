"""Fixtures for the tests of the built binary. Plain helpers are in harness.py."""
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import SANITIZER_STATUS, WORKLOADS, cgroup_root


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized: left out of the runs under sanitizers")


@pytest.fixture(scope="session", autouse=True)
def take_sanitizer_reports():
    """Sanitizers write their reports to files, where no test can overlook one. This gives those since its last call."""
    # Some tests mount over /tmp, and some run prof as another user.
    with tempfile.TemporaryDirectory(prefix="prof-reports-", dir="/var/tmp") as directory:
        os.chmod(directory, 0o1777)
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            os.environ[name] = f"{os.environ.get(name, '')}:exitcode={SANITIZER_STATUS}:log_path={directory}/report"

        def take():
            texts = []
            for path in Path(directory).iterdir():
                texts.append(path.read_text(errors="replace"))
                path.unlink()
            # The rest are remarks, such as on a thread that ended during the search for leaks.
            return [text for text in texts if re.search(r"Sanitizer:|Sanitizer has|runtime error:", text)]

        yield take


@pytest.fixture(autouse=True)
def no_sanitizer_report(take_sanitizer_reports):
    yield
    if reports := take_sanitizer_reports():
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture(autouse=True)
def work(monkeypatch):
    """Every test runs in an empty directory of its own, which an ordinary user can write to."""
    path = Path(tempfile.mkdtemp(prefix="prof-test-"))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(scope="session")
def build():
    """build("split.c", "-O0") compiles a workload once for each set of flags, and gives its path."""
    directory = Path(tempfile.mkdtemp(prefix="prof-workloads-"))
    directory.chmod(0o755)
    built = {}

    def compile_once(source, *flags, compiler=None):
        key = (source, flags, compiler)
        if key not in built:
            output = directory / str(len(built)) / Path(source).stem
            output.parent.mkdir(exist_ok=True)
            language = [compiler or "g++", "-std=c++20"] if source.endswith(".cpp") else [compiler or "gcc"]
            subprocess.run([*language, "-D_GNU_SOURCE", "-O2", "-g", "-fno-omit-frame-pointer", "-pthread",
                            WORKLOADS / source, *flags, "-o", output], check=True)
            built[key] = output
        return built[key]

    yield compile_once
    shutil.rmtree(directory)


@pytest.fixture
def spawn():
    """Popen for a background process that is killed when the test ends."""
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen([str(word) for word in command], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


class Cgroups:
    """Cgroups under one of the test's own, in the hierarchy that perf events use."""

    def __init__(self, root):
        self.root = root
        self.top = Path(tempfile.mkdtemp(prefix="prof-test-", dir=root))
        self.top.chmod(0o755)

    def make(self, name):
        """Gives the name to pass to -G."""
        (self.top / name).mkdir(parents=True)
        return str((self.top / name).relative_to(self.root))

    def inside(self, name, *command):
        """A command line that runs `command` in the cgroup that make() named."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.root / name / "cgroup.procs", *command]

    def remove(self):
        for directory, _, _ in os.walk(self.top, topdown=False):
            deadline = time.monotonic() + 10
            while os.path.exists(directory):
                try:
                    for pid in Path(directory, "cgroup.procs").read_text().split():
                        os.kill(int(pid), 9)
                    os.rmdir(directory)
                except OSError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)


@pytest.fixture
def cgroups():
    root = cgroup_root()
    if root is None or not os.access(root, os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy with perf_event")
    made = Cgroups(root)
    yield made
    made.remove()
