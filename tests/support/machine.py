"""A small Debian with systemd as PID 1, in namespaces of its own. Its only network is loopback,
and nothing that is done in it reaches this machine."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support import needs
from tests.support.waiting import eventually

RELEASES = ("bookworm", "trixie")  # Debian 12 and 13
NAMESPACES = ["--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup"]


def base(release=RELEASES[0]):
    needs.root()
    folder = needs.ROOT / "build/base" / release
    return folder if folder.is_dir() else needs.missing(f"{folder}, which .ci/make-base makes")


class Machine:
    def __init__(self, pid):
        self.root = Path(f"/proc/{pid}/root")
        self._enter = ["nsenter", f"--target={pid}", *NAMESPACES]

    def attempt(self, script, stdin=""):
        clean = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8"]
        command = [*self._enter, *clean, "sh", "-ec", script]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=200)

    def run(self, script, stdin=""):
        result = self.attempt(script, stdin)
        log = "journalctl -o cat -n 20"
        assert result.returncode == 0, result.stdout + result.stderr + self.attempt(log).stdout
        return result.stdout.strip()


@contextlib.contextmanager
def _cgroup():
    """A branch for systemd to manage, so that it leaves the rest of the tree alone."""
    mounts = subprocess.check_output(["findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"], text=True)
    top = Path(tempfile.mkdtemp(prefix="mailsift-test-", dir=mounts.split()[0]))
    try:
        yield top
    finally:
        eventually(lambda: "populated 0" in (top / "cgroup.events").read_text())
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)


@contextlib.contextmanager
def booted(release=RELEASES[0]):
    lower = base(release)
    with tempfile.TemporaryDirectory(prefix="machine-") as folder, _cgroup() as cgroup:
        join = ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup]
        boot = ["sh", Path(__file__).with_name("boot.sh"), lower, folder]
        command = [*join, "unshare", *NAMESPACES, "--kill-child", *boot]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
                pid = int(eventually(children.read_text))
                # Before this, entering would land in this machine's own files.
                eventually(lambda: Path(f"/proc/{pid}/comm").read_text() == "systemd\n")
                machine = Machine(pid)
                eventually(
                    lambda: not machine.attempt("systemctl is-active multi-user.target").returncode
                )
                # A stub that knows no name, and asks nobody.
                machine.run("systemd-run dnsmasq -k --no-resolv --address=/#/")
                yield machine
            finally:
                process.kill()
