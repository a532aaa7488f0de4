"""The Postfix lines of the recipe for docker-mailserver, on top of its default action."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import needs

CLIENT = """
import smtplib
with smtplib.SMTP("127.0.0.1", 2525, "client.example", 30) as client:
    client.ehlo()
    print(client.mail("a@example.org")[0])
"""


def test_senders_retry_while_mailsift_is_down():
    needs.root()
    for name in ("postfix", "unshare", "ip"):
        needs.program(name)
    page = (needs.ROOT / "docs/guide/other-servers.md").read_text()
    lines = re.search(r"(?s)## docker-mailserver.*?```sh\n(.*?)```", page)[1]
    setup = "postconf milter_default_action=accept\n" + lines.replace(":mailsift:", ":127.0.0.1:")
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        command = ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), sys.executable, "-c", CLIENT]
        assert (
            subprocess.check_output(command, env=os.environ | {"POSTFIX_SETUP": setup}) == b"451\n"
        )
