"""Whatever format a real Dovecot stores mail in, training on it gives the same verdicts."""

import os
import re
import shlex
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.learning.training import train
from mailsift.pipeline import Pipeline
from mailsift.sources.labelled import LabelledMail
from tests.support.cli import letter, mailsift
from tests.support.dovecot import VERSIONS, Dovecot

MAILDIR = "userdb_mail=maildir:~/Maildir"
ON_DISK = {
    "plain": MAILDIR,
    "mbox": "userdb_mail=mbox:~/mail",
    **{name: f"{MAILDIR} userdb_zlib_save={name}" for name in ("gz", "bz2", "zstd", "lz4")},
}
THROUGH_DOVECOT = {
    "sdbox": "userdb_mail=sdbox:~/sdbox",
    "mdbox": "userdb_mail=mdbox:~/mdbox userdb_zlib_save=zstd",
    "crypt": f"{MAILDIR} userdb_mail_crypt_save_version=2",
}
FORMATS = ON_DISK | THROUGH_DOVECOT
IN_2_4 = {
    r"mail=(\w+):": r"mail_driver=\1 userdb_mail_path=",
    "zlib_save": "mail_compress_write_method",
    "mail_crypt_save_version=2": "crypt_write_algorithm=aes-256-gcm-sha256",
}
QUARANTINE = """
namespace inbox {
  mailbox Quarantine {
    auto = create
    special_use = \\Junk
  }
}
"""
SETTINGS = {
    "2.3": """
mail_plugins = zlib mail_crypt
plugin {
  mail_crypt_global_private_key = <@DIR@/private.pem
  mail_crypt_global_public_key = <@DIR@/public.pem
  mail_crypt_save_version = 0
}
""",
    "2.4": """
mail_plugins = mail_compress mail_crypt
crypt_global_public_key_file = @DIR@/public.pem
crypt_global_private_key main {
  crypt_private_key_file = @DIR@/private.pem
}
crypt_write_algorithm =
""",
}
ODD_BODY = b"caf\xe9\n\x0c\nuid: 1\ntext:\n\nFrom Monday at 9:30\nNote: cake\n"


@pytest.fixture(scope="module", params=VERSIONS)
def dovecot(request):
    version, users = request.param, FORMATS
    for old, new in IN_2_4.items() if version == "2.4" else ():
        users = {user: re.sub(old, new, fields) for user, fields in users.items()}
    key = ec.generate_private_key(ec.SECP256R1())
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    files = {"private.pem": private.decode(), "public.pem": public.decode()}
    with (
        Dovecot(SETTINGS[version] + QUARANTINE, users, files, version) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        (programs := server.folder / "bin").mkdir()
        for name in ("doveadm", "doveconf"):
            script = f'#!/bin/sh\nexec {shlex.join(server.command(name))} "$@"\n'
            (programs / name).write_text(script)
            (programs / name).chmod(0o755)
        patch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
        for user in FORMATS:
            with server.imap(user) as client:
                for number in range(40):
                    spam, arrived = bool(number % 2), 1_767_607_200 + 60 * number
                    raw = letter(spam, number) + (b"" if spam else ODD_BODY)
                    client.append("Quarantine" if spam else "INBOX", r"(\Seen)", arrived, raw)
                client.append("INBOX", None, None, letter(True, 50))
                client.append("Trash", r"(\Seen)", None, letter(True, 51))
        yield server


def on_disk(dovecot, user):
    return LabelledMail(mailboxes=(dovecot.folder / "home" / user,))


def verdicts(mail):
    examples = list(mail.examples())
    assert [example.spam for example in examples] == [False, True] * 20
    pipeline = Pipeline(Config(), train(examples, Config(), from_scratch=True))
    unseen = [letter(spam, number) for number in range(60, 70) for spam in (False, True)]
    return [pipeline.judge(raw)[:2] for raw in (*unseen, *(each.raw for each in examples))]


@pytest.fixture(scope="module")
def plain(dovecot):
    return verdicts(on_disk(dovecot, "plain"))


@pytest.mark.parametrize("user", ON_DISK)
def test_files_give_the_verdicts_of_a_plain_maildir(dovecot, plain, user):
    assert verdicts(on_disk(dovecot, user)) == plain


@pytest.mark.parametrize("user", FORMATS)
def test_doveadm_gives_the_verdicts_of_a_plain_maildir(plain, user):
    assert verdicts(LabelledMail(dovecot_users=(user,))) == plain


@pytest.mark.parametrize("user", THROUGH_DOVECOT)
def test_files_that_only_dovecot_can_read_are_refused_with_the_cure(dovecot, user):
    with pytest.raises(MailsiftError, match="read it with --doveadm"):
        list(on_disk(dovecot, user).examples())


def test_doveadm_keeps_every_byte_and_changes_no_flag(dovecot):
    mail = LabelledMail(dovecot_users=("mdbox",))
    with mail.listing() as listing:
        before = [(entry.identity, entry.stamp) for entry in listing.entries]
    assert [e.raw for e in mail.examples()] == [e.raw for e in on_disk(dovecot, "plain").examples()]
    with mail.listing() as listing:
        assert [(entry.identity, entry.stamp) for entry in listing.entries] == before
    with pytest.raises(MailsiftError, match=r"doveadm: .*exist"):
        list(replace(mail, dovecot_users=("nobody-here",)).examples())


def test_train_reads_every_user_and_shows_the_count(dovecot, tmp_path):
    result = mailsift("train", "--doveadm", "--model", tmp_path / "model")
    assert result.returncode == 0, result
    rows = [line.split() for line in result.stderr.decode().splitlines()]
    assert ["Quarantine", "(9", "folders)", "spam", "180", "0"] in rows
