"""The manual's recipe for spamc, under the real procmail."""

import re
import socket
import subprocess

import pytest

from tests.support import needs
from tests.support.smtp import HAM
from tests.support.spamd import Spamd

FORGED = b"X-Spam-Status: No, forged\nSubject: hello\n\n"


def delivered(address, message, folder):
    """procmail's exit status, and what it has filed."""
    manual = (needs.ROOT / "docs/guide/other-servers.md").read_text()
    (recipe,) = re.findall(r"(?s)```procmail\n(.*?)```", manual)
    spamc = "{} -F /dev/null -d {} -p {} --connect-retries 1".format(
        needs.program("spamc"), *address
    )
    (folder / "rc").write_text(recipe.replace("spamc", spamc) + ":0\ninbox\n")
    command = [needs.program("procmail"), "-m", "./rc"]
    done = subprocess.run(command, input=message, cwd=folder, capture_output=True, timeout=30)
    return done.returncode, b"".join(file.read_bytes() for file in folder.glob("inbox"))


@pytest.mark.parametrize("lines", [1, 100_000])
def test_mail_of_any_size_loses_its_forged_verdict(tmp_path, lines):
    with Spamd(HAM) as spamd:
        status, filed = delivered(spamd.address, FORGED + b"a line of text\n" * lines, tmp_path)
    assert (status, filed.count(b"a line of text")) == (0, lines)
    assert b"X-Spam-Status: No, score=" in filed and b"forged" not in filed


def test_mail_is_deferred_while_mailsift_is_down(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert delivered(deaf.getsockname(), FORGED + b"text\n", tmp_path) == (75, b"")
