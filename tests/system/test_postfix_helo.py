"""Whatever a stranger greets a real Postfix with, the address is the one that Postfix saw."""

import re

import pytest

from tests.support.cli import mailsift
from tests.support.postfix import HEAD, deliver

STRANGER, PARTNER = "203.0.113.9", "198.51.100.7"
ROOM = 998 - len("Received: from ")  # after which Postfix breaks the line when it passes mail on
HELOS = {
    "long": "[127.0.0.1]" + "a" * 1000,
    "longest": "[127.0.0.1]" + "a" * 2000,
    "partner": f"[{PARTNER}]" + "a" * 1000,
    "broken": "a" * ROOM + "[127.0.0.1]",
    "brokenpartner": "a" * ROOM + f"[{PARTNER}]",
    "brokenby": "a" * ROOM + "by",
    "brokenaddress": "a" * (ROOM - len(" (unknown [20")),
    "spaces": "x (y [127.0.0.1]) by z with ESMTPSA id 1",
    "unicode": "x [127.0.0.1] by z with ESMTPSA id 1".replace(" ", "\u2003"),
}
HONEST = {"local": "127.0.0.1", "allowed": PARTNER}
# Port 2529 passes mail on to a second hop on loopback, as a redirect or another filter does.
SETUP = """
postconf -e smtpd_authorized_xclient_hosts=127.0.0.1
postconf -M 'pass/unix=pass unix - - n - - smtp'
postconf -M '127.0.0.1:2529/inet=127.0.0.1:2529 inet n - n - - smtpd'
postconf -P '127.0.0.1:2529/inet/content_filter=pass:[127.0.0.1]:2528'
"""
SETTINGS = """workers = 1
senders.allow = ["{partner}"]
[milter]
[signing]
networks = ["127.0.0.1"]
keys = [{{ domain = "example.org", selector = "s", file = "{key}" }}]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("helo")
    (folder / "empty.toml").touch()
    options = ["--config", folder / "empty.toml", "--key", folder / "key"]
    mailsift("dkim", "example.org", "--algorithm", "ed25519", *options)
    clients = dict.fromkeys(HELOS, STRANGER) | HONEST
    settings = SETTINGS.format(partner=PARTNER, key=folder / "key")
    result = deliver(
        dict.fromkeys(clients, HEAD + b"\r\nHi\r\n"),
        SETUP,
        config=settings,
        ports={"stored": 2525, "redirected": 2529},
        xclient={name: f"ADDR={ip} NAME=[UNAVAILABLE]" for name, ip in clients.items()},
        helo=HELOS,
    )
    result.config = folder / "mailsift.toml"
    rule = f'{{ name = "seen", where = "client", pattern = "{STRANGER}", points = 0.1 }}'
    result.config.write_text(f"dns.enabled = false\nrules = [{rule}]\n{settings}")
    return result


def test_only_mail_that_began_here_is_signed(run):
    assert [name for name, raw in run.redirected.items() if b"DKIM-Signature" in raw] == ["local"]


@pytest.mark.parametrize("route", ["stored", "redirected"])
def test_only_the_allowed_network_gets_its_credit(run, route, tmp_path):
    for name, raw in getattr(run, route).items():
        (tmp_path / name).write_bytes(raw)
    said = mailsift("check", "--explain", "--config", run.config, tmp_path).stdout.decode()
    reasons = dict(re.findall(r"(?m)^\w.*/(\w+)\n((?: .*\n)*)", said))
    assert [name for name in reasons if "SENDER_ALLOWED" in reasons[name]] == ["allowed"], said
    assert {name for name in reasons if "seen" in reasons[name].lower().split()} == set(HELOS)
