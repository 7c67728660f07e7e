"""The manual's examples are run, and its links lead somewhere."""
import re
import shutil
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, needs_root, prof, run

pytestmark = pytest.mark.unsanitized

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "Documentation").glob("*.md"))]
# Every prof in an example notes how it ended. One that measures is cut short.
PRELUDE = f"""
prof() {{
  case $* in *' -- ./before'* | *' -- ./after'*) ;;
    stat* | record* | top* | agent*) set -- "$1" --duration 0.1 "${{@:2}}" ;; esac
  '{PROF}' "$@" 2>said
  printf '%s\\0' "$?" "$*" "$(cat said)" >>outcomes
}}
for reader in flamegraph.pl stackcollapse-perf.pl jq go hotspot; do eval "$reader() {{ cat; }}"; done
"""
# The command line was understood, but asks for hardware or files that a test cannot count on.
LACKING = re.compile(r"this machine has no (Intel PT|IBS)|there is no PMU or event 'cpu'|has no Intel PT trace|"
                     r"no event that describes memory|a function called 'schedule'")


def examples_in(page):
    text = re.sub(r"^## Synopsis\n.*?(?=^## )", "", page.read_text(), flags=re.M | re.S)
    text = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    return [block for block in re.findall(r"(?:^    .*\n)+", text, re.M) if re.search(r"^ +prof \w", block, re.M)]


@pytest.fixture(scope="module")
def recordings(build, tmp_path_factory):
    """What an example may take to be there already."""
    directory = tmp_path_factory.mktemp("recordings")
    prof("record", "-o", directory / "perf.data", build("split.c"), 0.2)
    prof("record", "-o", directory / "capture", "--trigger", "signal", "--after", "0.1", "--max-captures", 1, "--",
         "sh", "-c", '"$0" 0.1; kill -USR2 $PPID; exec "$0" 30', build("split.c"))
    next(directory.glob("capture.*")).rename(directory / "capture")
    (directory / "fleet").mkdir()
    for name in ("old.data", "new.data", "web1.data", "web2.data", "fleet/a.data", "fleet/b.data"):
        prof("record", "-o", directory / name, build("split.c"), 0.02)
    return directory


@needs_root
@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=lambda page: page.stem)
def test_examples_run(page, recordings, build, spawn, cgroups):
    shutil.copytree(recordings, ".", dirs_exist_ok=True)
    for name in ("server", "client", "app", "benchmark", "before", "after"):
        Path(name).write_text(f"#!/bin/sh\nexec {build('split.c')} 0.03\n")
        Path(name).chmod(0o755)
    Path("server.js").touch()
    Path("vmlinux").symlink_to(build("split.c"))
    Path("Makefile").write_text("all:\n")
    top = cgroups.make("any").split("/")[0]
    target = spawn(*cgroups.inside(f"{top}/any", build("split.c"), 60))
    stand_ins = {r"\b(1234|812|4242)\b|\$\(pgrep -d, nginx\)": str(target.pid), r"(--duration|sleep) \d+": r"\1 0.1",
                 r"(?<=-G )\w\S*": lambda names: re.sub(r"[^,]+", f"{top}/any", names[0]), r"system\.slice": top,
                 r"\S+\.\d{8}T[\d.]+Z": "capture", r"\bparse_header\b": "burn", r"/var/lib/\S*/": "",
                 r"~/src/app": ".", r"musl-gcc .*": "cp app work", "dotnet Server.dll": "./app",
                 r"\S+/service\.cpp": "-xc++ /dev/null"}
    for example in examples_in(page):
        for pattern, replacement in stand_ins.items():
            example = re.sub(pattern, replacement, example)
        assert run("bash", "-c", PRELUDE + example, status=None).stderr == "", example
    fields = Path("outcomes").read_text().split("\0")
    failures = [(command, said) for status, command, said in zip(fields[0::3], fields[1::3], fields[2::3])
                if status != "0" and not LACKING.search(said) and not (status == "4" and "--fail-above" in command)]
    assert fields[0] and not failures, "\n".join(map(": ".join, failures))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    assert page == PAGES[0] or f"(Documentation/{page.name})" in PAGES[0].read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
