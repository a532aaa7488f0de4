"""Runs a driver as a firm's mail server: Postfix with aliases, Dovecot, and the delivery stage."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support import needs

SETUP = r"""
cat >"$MAIL_CONFIG/aliases" <<END
/^accounts@/ alice@example.test, bob@example.test
/^all@/ accounts@example.test, carol@example.test
/^sales@/ dave@example.test
END
postconf "virtual_alias_maps=regexp:$MAIL_CONFIG/aliases" default_transport=virtual
postconf smtpd_authorized_xclient_hosts=127.0.0.1
postconf -M 'smtp/inet=smtp inet n - n - - smtpd'
"""


def drive(driver, version, *arguments, setup=""):
    """What the driver has printed."""
    needs.postfix_and_dovecot(version)
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        Path(name).chmod(0o755)
        command = ["unshare", "--mount", *needs.module(driver), version, *arguments]
        output = subprocess.check_output(
            ["sh", needs.PRIVATE_POSTFIX, Path(name, "postfix"), *command],
            env=os.environ | {"POSTFIX_SETUP": SETUP + setup},
        )
    return json.loads(output)
