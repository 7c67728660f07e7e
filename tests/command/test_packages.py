"""What `make install`, `make deb` and `make static` give. `make test` builds the last two beside prof."""
import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import PROF, REPOSITORY, needs_root, prof, report, run

pytestmark = pytest.mark.unsanitized

BUILD = Path(PROF).parent
STATIC = BUILD / "prof-static"
PACKAGE = next(BUILD.glob("prof_*.deb"), None)


@pytest.mark.skipif(not PACKAGE, reason="needs make deb, and so Debian's tools")
def test_the_package_has_a_working_prof_with_its_manual():
    run("dpkg-deb", "-R", PACKAGE, "tree")
    run("md5sum", "--check", "DEBIAN/md5sums", cwd="tree")
    depends = run("dpkg-deb", "-f", PACKAGE, "Depends").stdout
    parsers_of_foreign_files = ("libelf", "libdw", "liblzma", "libzstd", "zlib", "libcapstone", "libtraceevent")
    assert [name for name in ("libc6", *parsers_of_foreign_files) if name not in depends] == []
    assert not re.search(r"^(?!.* root/root )|^.{8}w", run("dpkg-deb", "-c", PACKAGE).stdout.strip(), re.M)
    assert run("tree/usr/bin/prof", "--version").stdout == prof("--version").stdout
    share = Path("tree/usr/share")
    assert (share / "bash-completion/completions/prof").exists() and (share / "zsh/vendor-completions/_prof").exists()
    assert re.match(r"MIT License\s+Copyright .* the prof authors", (share / "doc/prof/copyright").read_text())

    pages = {path.stem: gzip.decompress(path.read_bytes()).decode() for path in share.glob("man/*/*.gz")}
    commands = [line.split("\t")[0] for line in prof("--complete", "").stdout.splitlines()[1:]]
    assert {f"prof-{command}.1" for command in commands} <= pages.keys()
    for name, text in pages.items():
        assert re.search(rf"\.SH\sNAME\n(\.\w+\n)?{name[:-2]} - \w", text.replace("\\-", "-")), name
        assert ".md" not in text, name
        references = re.findall(r"(prof[a-z-]*)(?:\\f\[?R]?)?\((\d)\)", text.replace("\\-", "-"))
        assert {".".join(reference) for reference in references} <= pages.keys(), name


@pytest.mark.skipif(not PACKAGE, reason="needs make deb, which makes the man pages")
def test_uninstall_takes_away_all_that_install_put():
    def make(target):
        # As it was built: other flags would build it again.
        run("make", "-C", REPOSITORY, "-o", PROF, f"BUILD={BUILD}", f"DESTDIR={Path.cwd()}/a root", "PREFIX=/opt",
            target, env={"PATH": os.environ["PATH"]})
        return [path for path in Path().rglob("*") if path.is_file()]

    assert Path("a root/opt/share/man/man1/prof-record.1") in make("install")
    assert "task-clock" in run("a root/opt/bin/prof", "stat", "true").stderr
    assert make("uninstall") == []


@needs_root
@pytest.mark.skipif(not STATIC.exists(), reason="needs make static")
def test_the_static_binary_needs_only_proc_and_sys(build):
    assert not re.search(r"INTERP|DYNAMIC|\.symtab", run("readelf", "-lSW", STATIC).stdout)
    for directory in ("root/proc", "root/sys"):
        os.makedirs(directory)
    shutil.copy(STATIC, "root/prof")
    shutil.copy(build("split.c", "-static", "-fomit-frame-pointer"), "root/split")

    def inside(*arguments, **options):
        mounts = 'mount -t proc proc root/proc && mount -t sysfs sysfs root/sys && exec chroot root /prof "$@"'
        return run("unshare", "-m", "sh", "-c", mounts, "sh", *arguments, **options)

    assert re.search(r"static executable\n(.*\n)* +debuginfod +no\n", inside("--version").stdout)
    assert "task-clock" in inside("stat", "/split", "0.01").stderr
    inside("record", "-e", "cpu-clock,sched:sched_process_exec", "/split", "0.5")
    text = inside("report", env={"PATH": os.environ["PATH"], "SUDO_USER": "someone"}).stdout
    assert re.search(r"\[\.\] burn\n(.*\n)*?.*--\d+\.\d+%--heavy\n +\| +main\n", text)
    assert "filename=/split" in inside("script").stdout
    assert "burn" in inside("annotate", "burn").stdout
    # libunwind's archive must not have taken over exceptions, which is how CLI11 and the standard library fail.
    assert "prof: " in inside("stat", "--for-each-cgroup", "(", "/split", status=None).stderr
    events = report("-i", "root/perf.data")["events"]
    assert events[0]["rows"][0]["sym"] == "burn"
