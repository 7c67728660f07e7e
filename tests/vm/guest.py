"""A QEMU guest under software emulation, with no network, that runs shell commands for a test."""
import os
import shlex
import socket
import subprocess
import time
from pathlib import Path

import pytest

from guest_image import System, libraries, write_initramfs
from harness import REPOSITORY

DOWNLOADS = Path(os.environ.get("PROF_VM_DIR", REPOSITORY / "build" / "vm"))
TIMEOUT_SECONDS = 300
MACHINES = {
    "x86-64": ("qemu-system-x86_64", "ttyS0"),
    # With -icount the PMU counts instructions, and the guest's clock follows them and not the host's.
    "arm64": ("qemu-system-aarch64 -M virt -cpu cortex-a57 -icount shift=2,sleep=off", "ttyAMA0"),
}
HOST_LIBRARIES = [Path(place) for place in ("/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu")]


class Guest:
    """Commands run as root in /tmp, under busybox's sh. /proc, /sys and /dev are mounted; cgroups and tracefs are not.

    `programs` are the host's files, or directories of them, and go in /usr/local/bin, which is in PATH. Their libraries
    come from `library_path`. `trees` maps directories of the guest to the host's that are copied there. `modules` are
    loaded at boot. Users `root` and `nobody` exist, for `su nobody -c`.
    """

    def __init__(self, scratch, *, programs, architecture="x86-64", cpus=2, memory_mb=256, modules=(),
                 library_path=HOST_LIBRARIES, kernel_arguments="", trees=None):
        self.system = System(DOWNLOADS, architecture)
        self.console_path = scratch / "console"
        self.jobs = 0
        write_initramfs(scratch / "initramfs", self._files(programs, trees or {}, modules, library_path))
        machine, console = MACHINES[architecture]
        self.port, far_end = socket.socketpair()
        self.replies = self.port.makefile("rb")
        with far_end, open(self.console_path, "wb") as log:
            self.qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *machine.split(), "-accel", "tcg", "-smp", str(cpus),
                 "-m", str(memory_mb), "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio",
                 "-no-reboot", "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=port,nr=1",
                 "-chardev", f"socket,id=port,fd={far_end.fileno()}",
                 "-kernel", self.system.kernel, "-initrd", scratch / "initramfs",
                 # On a busy host the boot's timer check fails by chance. The self-tests take seconds under emulation.
                 "-append", f"console={console} quiet panic=-1 oops=panic no_timer_check cryptomgr.notests "
                            + kernel_arguments],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[far_end.fileno()])
        self.run("true")

    def _files(self, programs, trees, modules, library_path):
        paths = [path for given in map(Path, programs) for path in (given.iterdir() if given.is_dir() else [given])]
        placed = {f"/usr/local/bin/{path.name}": path for path in paths}
        placed |= {f"{place}/{path.relative_to(tree)}": path
                   for place, tree in trees.items() for path in tree.rglob("*") if path.is_file()}
        images = self.system.modules(["virtio_pci", "virtio_console", *modules])
        return {
            "/init": Path(__file__).with_name("init").read_bytes().replace(b"#!/bin/sh", b"#!/bin/busybox sh", 1),
            "/bin/busybox": self.system.busybox.read_bytes(),
            "/etc/passwd": b"root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n",
            "/etc/group": b"root:x:0:\nnogroup:x:65534:\n",
            "/etc/modules": "".join(f"{name}\n" for name in images).encode(),
            **{f"/lib/modules/{self.system.release}/kernel/{name}.ko": image for name, image in images.items()},
            **{name: path.read_bytes() for name, path in placed.items()},
            **libraries(placed.values(), [Path(place) for place in library_path]),
        }

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
        self.replies.close()
        self.port.close()

    def fail(self, message):
        console = self.console_path.read_text(errors="replace").splitlines()
        pytest.fail("\n".join([message, "The guest's console:", *console[-100:]]))

    def run(self, script, *, status=0, text=True, timeout=TIMEOUT_SECONDS):
        """Gives a CompletedProcess, and checks the exit status unless `status` is None."""
        if self.qemu.poll() is not None:
            self.fail("The guest has stopped.")
        try:
            self.port.settimeout(timeout)
            self.port.sendall(script.replace("\\", "\\\\").replace("\n", "\\n").replace(" ", "\\0040").encode() + b"\n")
            code, *sizes = map(int, self._whole(self.replies.readline, None).split())
            stdout, stderr = (self._whole(self.replies.read, size) for size in sizes)
        except OSError as error:
            self.close()
            self.fail(f"The guest {'hung' if isinstance(error, TimeoutError) else 'stopped'} during: {script}")
        stderr = stderr.decode(errors="backslashreplace")
        if status is not None and code != status:
            self.fail(f"Exit status {code} from: {script}\n{stderr}")
        return subprocess.CompletedProcess(script, code, stdout.decode(errors="backslashreplace") if text else stdout,
                                           stderr)

    @staticmethod
    def _whole(read, size):
        data = read(size)
        if not (data.endswith(b"\n") if size is None else len(data) == size):
            raise ConnectionResetError
        return data

    def wait_until(self, condition, *, timeout=TIMEOUT_SECONDS):
        """Runs a script until it succeeds."""
        deadline = time.monotonic() + timeout
        while self.run(condition, status=None).returncode != 0:
            if time.monotonic() > deadline:
                self.fail(f"Gave up waiting for: {condition}")
            time.sleep(0.3)

    def start(self, script):
        """Runs a script in the background. The job's pid is that of its last command."""
        self.jobs += 1
        return Job(self, script, f"/run/job{self.jobs}")

    def read(self, path):
        return self.run(f"cat {shlex.quote(str(path))}").stdout

    def copy_out(self, path):
        """Copies a file to the test's directory on the host, and gives its path there."""
        copy = Path.cwd() / Path(path).name
        copy.write_bytes(self.run(f"cat {shlex.quote(str(path))}", text=False).stdout)
        return copy


class Job:
    def __init__(self, guest, script, stem):
        self.guest, self.script, self.stem = guest, script, stem
        # A job started with & would ignore SIGINT, so it is the foreground child of a daemon.
        inner = shlex.quote(f"echo $$ >{stem}.pid; {script}")
        outer = shlex.quote(f"/bin/sh -c {inner} >{stem}.out 2>{stem}.err; echo $? >{stem}.status")
        self.pid = int(guest.run(f"mkfifo {stem}.pid; start-stop-daemon -S -b -p /run/none -x /bin/sh -- -c {outer}; "
                                 f"cat {stem}.pid").stdout)

    def stderr(self):
        return self.guest.read(f"{self.stem}.err")

    def running(self):
        return self.guest.run(f"[ -s {self.stem}.status ]", status=None).returncode != 0

    def wait_for(self, words, count=1):
        """Waits until `count` lines of the job's output hold `words`. Fails if the job ends first."""
        seen = f"[ $(cat {self.stem}.out {self.stem}.err | grep -cF -- {shlex.quote(words)}) -ge {count} ]"
        self.guest.wait_until(f"{seen} || [ -s {self.stem}.status ]")
        if self.guest.run(seen, status=None).returncode != 0:
            self.guest.fail(f"Ended without printing {words!r}: {self.script}\n{self.stderr()}")

    def signal(self, name):
        self.guest.run(f"kill -{name} {self.pid}")

    def wait(self, status=0):
        """Like Guest.run's result. A job that a signal ended has status 128 plus its number."""
        self.guest.wait_until(f"[ -s {self.stem}.status ]")
        return self.guest.run(f"cat {self.stem}.out; cat {self.stem}.err >&2; exit $(cat {self.stem}.status)",
                              status=status)

    def stop(self, name="TERM", status=None):
        self.guest.run(f"[ -s {self.stem}.status ] || kill -{name} {self.pid}", status=None)
        return self.wait(status)
