"""Runs in a new network namespace: Haraka as the manual sets it up, with a stub for DNS.

Takes a folder and the plugin's name. Prints what was seen, as JSON.
"""

import contextlib
import json
import os
import shutil
import smtplib
import subprocess
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mailsift.config.settings import Actions, Rspamd, Signing, SigningKey
from mailsift.mail.evidence import Evidence
from mailsift.milter.signing import key_record
from tests.support import needs
from tests.support.dns import Stub
from tests.support.rspamd import HAM, SPAM, Listener
from tests.support.waiting import eventually

SHIPPED, MODULES = needs.ROOT / "integrations/haraka", needs.ROOT / "build/haraka/node_modules"
NAMED, NAMELESS, BROKEN = "203.0.113.1", "203.0.113.2", "203.0.113.3"  # all on our own loopback
MAIL = "From: ann@example.org\r\nTo: bo@example.test\r\nSubject: Lunch\r\n\r\nAt noon?\r\n"
KEYS = {"rsa": rsa.generate_private_key(65537, 2048), "ed": ed25519.Ed25519PrivateKey.generate()}
# As Haraka's SPF plugin does, for one client.
RESULTS = f"""exports.hook_mail = (next, connection) => {{
  if (connection.remote.ip === '{NAMED}') connection.auth_results('spf=none')
  next()
}}"""


@contextlib.contextmanager
def haraka(folder, plugin, port, resolver):
    files = {
        "config/plugins": f"auth/flat_file\nresults\nrcpt_to.in_host_list\n{plugin}\nqueue/keep",
        "config/smtp.ini": "listen=127.0.0.1:25\nnodes=0",
        "config/log.ini": "level=notice",
        "config/me": "mx.example.test",
        "config/host_list": "example.test",
        "config/auth_flat_file.ini": "[core]\nmethods=CRAM-MD5\n[users]\nann@example.org=secret",
        "config/rspamd.ini": (SHIPPED / "rspamd.ini")
        .read_text()
        .replace("11333", str(port))
        .replace("value =", "value = secret"),
        "plugins/mailsift.js": (SHIPPED / "mailsift.js").read_text(),
        "plugins/results.js": RESULTS,
        "plugins/queue/keep.js": (MODULES / "Haraka/plugins/queue/test.js").read_text()
        + "\nexports.hook_queue_outbound = exports.hook_queue",
        "dns.js": f"require('node:dns').setServers(['{resolver}'])",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    shutil.copy(MODULES / "Haraka/config/connection.ini", folder / "config")
    (folder / "node_modules").symlink_to(MODULES)
    node = ["sh", needs.ROOT / "tests/support/with-node.sh", "node", "-r", folder / "dns.js"]
    command, log = [*node, MODULES / "Haraka/bin/haraka", "-c", folder], folder / "log"
    env = os.environ | {"TMPDIR": str(folder)}
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, env=env) as server:
        try:
            eventually(lambda: server.poll() is not None or "Listening on" in log.read_text())
            yield
        finally:
            server.kill()
            print(log.read_text(), file=sys.stderr)


def send(folder, source, text=MAIL, login=False):
    """The message as Haraka queued it, or the code of its refusal."""
    with smtplib.SMTP("127.0.0.1", 25, "helo.example.org", 20, (source, 0)) as client:
        if login:
            client.login("ann@example.org", "secret")
        try:
            client.sendmail("ann@example.org", ["bo@example.test"], text)
        except smtplib.SMTPDataError as error:
            return error.smtp_code
    (file,) = folder.glob("mail_*.eml")
    queued = file.read_bytes().decode()
    file.unlink()
    return queued


def signing(*selectors):
    form = Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    secrets = {name: KEYS[name].private_bytes(*form).decode() for name in selectors}
    keys = (
        SigningKey(domain="example.org", selector=name, file="", secret=secret)
        for name, secret in secrets.items()
    )
    return Signing(keys=tuple(keys), networks=("127.0.0.2",))


def main(folder, plugin):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in (NAMED, NAMELESS, BROKEN):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    records = ["1.113.0.203.in-addr.arpa PTR out.example.org."]
    evidence = Evidence(spf="pass", spf_domain="example.org", helo=True)
    seen = {"records": {name: key_record(key) for name, key in KEYS.items()}}
    with (
        Stub(records, lambda name, _: "servfail" if name.startswith("3.113.") else None) as dns,
        Listener(HAM._replace(evidence=evidence, own_id="us.test")) as ours,
        haraka(folder, plugin, ours.address[1], dns.address),
    ):
        forged = f"X-Spam-Flag: YES\r\n{MAIL}"
        seen["ham"] = [send(folder, source, forged) for source in (NAMED, NAMELESS, BROKEN)]
        seen["names"] = [envelope.client_name for _, envelope in ours.seen]
        ours.judge = SPAM
        ours.set(
            actions=Actions(subject_tag="[SPAM]"),
            signing=signing("rsa"),
            rspamd=Rspamd(password="secret"),
        )
        seen["spam"] = send(folder, NAMED)
        seen["one key"] = send(folder, "127.0.0.1", login=True)
        ours.set(actions=Actions(reject=6), signing=signing("rsa", "ed"))
        seen["two keys"] = send(folder, "127.0.0.1", login=True)
        seen["local"] = send(folder, "127.0.0.2")
        seen["refused"] = send(folder, NAMED)
        ours.submit(ours.server.stop()).result()
        seen["down"] = send(folder, NAMED)
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
