"""The checks that stand behind every other test can themselves fail."""
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, SANITIZER_STATUS, run

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("body, words", [("return ((char*)malloc(1))[count];", "heap-buffer-overflow"),
                                         ("return count + 2147483647;", "signed integer overflow")])
def test_a_sanitizer_has_its_own_status_and_leaves_its_report(take_sanitizer_reports, body, words):
    Path("faulty.c").write_text(f"#include <stdlib.h>\nint main(int count, char** words) {{ {body} }}\n")
    # GCC's two sanitizers share their options only when they are linked statically, as Clang's always are.
    run("gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-static-libasan", "-static-libubsan",
        "faulty.c", "-o", "faulty")
    assert subprocess.run("./faulty").returncode == SANITIZER_STATUS
    [report] = take_sanitizer_reports()
    assert words in report


@pytest.mark.parametrize("reason, status", [("needs Intel PT hardware", 0), ("needs tmux", 1)])
def test_ci_accepts_only_some_skips(reason, status):
    Path("test_one.py").write_text(f"import pytest\ndef test_one():\n    pytest.skip('{reason}')\n")
    run(sys.executable, "-m", "pytest", "--junitxml=results.xml")
    said = run(sys.executable, REPOSITORY / "scripts" / "check_skips.py", "results.xml", status=status).stderr
    assert (reason in said) == bool(status)
