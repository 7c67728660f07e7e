"""Fixtures for the tests that run in a guest. They share harness.py and two fixtures with the command tests."""
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path += [str(REPOSITORY / "scripts"), str(REPOSITORY / "tests"), str(REPOSITORY / "tests" / "command")]

from command.conftest import build, work  # noqa: E402, F401
from guest import Guest  # noqa: E402
from harness import PROF  # noqa: E402


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    """boot(programs=[...], cpus=4) gives a Guest that stays up for the test file. An x86-64 guest has prof too."""
    guests = []

    def start(*, programs=(), architecture="x86-64", **options):
        scratch = tmp_path_factory.mktemp("guest")
        if architecture == "x86-64":
            # Files take the guest's memory.
            subprocess.run(["strip", "--strip-debug", "-o", scratch / "prof", PROF], check=True)
            programs = [scratch / "prof", *programs]
        guests.append(Guest(scratch, programs=programs, architecture=architecture, **options))
        return guests[-1]

    yield start
    for guest in guests:
        guest.close()
