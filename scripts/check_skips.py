"""Usage: check_skips.py RESULTS...

Fails if a test in the JUnit files of GoogleTest or pytest was skipped for a reason that CI does not accept.
"""
import sys
from xml.etree import ElementTree

# What a machine that runs CI may lack, or have. It installs everything else.
ACCEPTED = [
    "needs a machine without a PMU",
    "needs a machine without Intel PT",
    "needs Intel PT hardware",
    "needs an AMD CPU with IBS",
    "needs the msr PMU",
    "needs the corpus",
    "needs gcc-aarch64-linux-gnu and qemu-user",
]


def faults_in(path: str) -> list[str]:
    cases = list(ElementTree.parse(path).iter("testcase"))
    faults = [] if cases else [f"{path}: no test ran"]
    for case in cases:
        for skip in case.iter("skipped"):
            reason = " ".join((skip.text or skip.get("message") or "").split())
            if not any(accepted in reason for accepted in ACCEPTED):
                faults.append(f"{path}: {case.get('classname')}.{case.get('name')} must not be skipped: {reason}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in sys.argv[1:] for fault in faults_in(path)) or 0)
