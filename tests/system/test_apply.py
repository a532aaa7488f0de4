"""`setup --apply`, `doctor` and `--undo`, from the package, under systemd on Debian 12 and 13.

The tests follow one machine, so they run in order. It starts as a stock Postfix and Dovecot with
system users, and is then made into a site with virtual users, postscreen, submission and Rspamd.
"""

import json
import re
import shlex
import shutil

import dkim
import pytest

from mailsift.mail.values import GTUBE
from tests.support import needs
from tests.support.cli import write_corpus
from tests.support.machine import RELEASES, booted
from tests.support.waiting import eventually

APPLY, UNDO = "mailsift setup --apply --yes", "mailsift setup --undo --yes"
FILES = """find /etc/postfix /etc/dovecot /etc/mailsift /etc/systemd/system -type f,l |
    grep -v -e /20-lmtp.conf -e /90-sieve -e '\\.ucf-' | sort | xargs ls -l --time-style=+ -d |
    while read -r line; do echo "$line $(cat ${line##* } 2>&1 | sha256sum)"; done"""
PIDS = "systemctl show -P MainPID mailsift dovecot"
ANN, BOB = "ann@shop.test", "bob@shop.test"
STOCK = """postconf myhostname=mail.example.test; newaliases
useradd -m ann; echo ann:secret | chpasswd; systemctl start dovecot
systemctl start postfix@- || systemctl start postfix"""
VIRTUAL = f"""useradd -m -d /var/vmail -u 5000 -k /dev/null vmail
printf '%s:{{PLAIN}}secret::::::\\n' {ANN} {BOB} >/etc/dovecot/users
sed -i 's/^!include auth-system/#&/' /etc/dovecot/conf.d/10-auth.conf
postconf virtual_mailbox_domains=shop.test virtual_mailbox_base=/var/vmail \
    'virtual_mailbox_maps=inline:{{{ANN}=shop.test/ann/Maildir/,{BOB}=shop.test/bob/Maildir/}}' \
    virtual_uid_maps=static:5000 virtual_gid_maps=static:5000 smtpd_sasl_type=dovecot \
    smtpd_sasl_path=private/auth smtpd_milters=inet:localhost:11332 milter_default_action=accept \
    'non_smtpd_milters=$smtpd_milters'
postconf -M 'smtp/inet=smtp inet n - y - 1 postscreen' 'smtpd/pass=smtpd pass - - y - - smtpd' \
    'submission/inet=submission inet n - y - - smtpd -o smtpd_sasl_auth_enable=yes'
echo 'require "fileinto"; if header :is "subject" "own" {{ fileinto "Trash"; stop; }}' \
    >/etc/dovecot/own.sieve
systemctl mask rspamd; apt-get install -y --no-install-recommends rspamd
mkdir -p /var/lib/rspamd/dkim /etc/rspamd/local.d; cd /etc/rspamd/local.d
rspamadm dkim_keygen -b 2048 -k /var/lib/rspamd/dkim/shop.test.old.key >/record
echo 'selector = "old";' >dkim_signing.conf; echo 'enabled = true;' >greylist.conf
printf '# pests\\r\\nPest.Example\\r\\n/a.*b/\\r\\n' >pests.map
cat >multimap.conf <<'END'
PESTS {{ type = "from"; filter = "email"; map = "/etc/rspamd/local.d/pests.map"; score = 20; }}
LINKS {{ type = "url"; map = "/etc/rspamd/local.d/pests.map"; score = 20; }}
END
cat >/etc/dovecot/conf.d/91-site.conf; systemctl restart dovecot; postfix reload"""
BOTH = """service auth {
  unix_listener /var/spool/postfix/private/auth {
    mode = 0666
  }
}
namespace inbox {
  mailbox Junk {
    special_use =
  }
  mailbox Spam {
    special_use = \\Junk
  }
  mailbox Trash {
    auto = create
  }
}
"""
VIRTUAL_DOVECOT = {
    "bookworm": """mail_location = maildir:~/Maildir
passdb {
  driver = passwd-file
  args = /etc/dovecot/users
}
userdb {
  driver = passwd-file
  args = /etc/dovecot/users
  default_fields = uid=vmail gid=vmail home=/var/vmail/%d/%n
}
plugin {
  sieve_before = /etc/dovecot/own.sieve
  imapsieve_mailbox1_name = Drafts
  imapsieve_mailbox1_before = file:/etc/dovecot/own.sieve
}
""",
    "trixie": """mail_driver = maildir
mail_home = /var/vmail/%{user | domain}/%{user | username}
mail_path = ~/Maildir
mail_inbox_path = .
mail_uid = vmail
mail_gid = vmail
passwd_file_path = /etc/dovecot/users
passdb passwd-file {
}
userdb passwd-file {
}
sieve_script own {
  type = before
  path = /etc/dovecot/own.sieve
}
""",
}


@pytest.fixture(scope="module", params=RELEASES)
def host(request, package):
    with booted(request.param) as machine:
        machine.release = request.param
        shutil.copy(package, machine.root / "mailsift.deb")
        shutil.copy(needs.ROOT / "tests/support/mailhost.py", machine.root)
        machine.run(STOCK)
        yield machine


def call(host, *words):
    return json.loads(host.run(f"python3 /mailhost.py {shlex.join(words)}"))


def arrives(host, login, folder, subject, text="Lunch at noon?", *sender):
    call(host, "send", login if "@" in login else f"{login}@example.test", subject, text, *sender)
    (message,) = eventually(lambda: call(host, "find", login, folder, subject))
    return message


def learns_from_a_move(host, login, junk):
    host.run(f"doveadm save -u {login}", "From: b@pills.example\nSubject: missed\n\nCheap pills\n")
    call(host, "move", login, "INBOX", "missed", junk)
    eventually(lambda: '"table": "lessons"' in host.run(f"mailsift data --export {login}"))


def faults(host):
    done = host.attempt("mailsift doctor --json")
    found = [each for each in json.loads(done.stdout)["checks"] if each["status"] == "failed"]
    assert done.returncode == bool(found)
    # The stub for DNS has no key's record.
    return [f"{each['detail']}. {each['remedy']}" for each in found if each["check"] != "signing"]


def test_it_changes_nothing_until_it_is_told_to(host):
    host.run("apt-get install -y /mailsift.deb")
    host.stock = host.run(FILES)
    assert faults(host) == ["smtp/inet does not ask mailsift. Run: mailsift setup --apply"]
    asked = host.attempt("mailsift setup --apply")
    assert "Filter the mail of smtp/inet" in asked.stdout
    assert "add --yes" in asked.stderr
    assert host.run(FILES) == host.stock


def test_mail_is_not_taken_away_from_where_postfix_puts_it(host):
    host.run("cp /etc/postfix/main.cf /main.cf; postconf home_mailbox=Maildir/")
    plan = host.attempt("mailsift setup --apply").stdout
    host.run("cp /main.cf /etc/postfix/main.cf")
    assert "Delivery stays as it is, since Dovecot keeps mail in another place" in plan


def test_three_commands_put_spam_into_junk_and_learn_from_moves(host):
    write_corpus(host.root / "mail", range(30))
    host.run("""for file in /mail/ham/*; do doveadm save -u ann <$file; done
        doveadm flags add -u ann '\\Seen' all""")
    host.run(APPLY)
    assert re.search("Trained on [1-9]", host.run("mailsift train"))
    assert "X-Spam-Status: Yes" in arrives(host, "ann", "Junk", "caught", GTUBE)
    learns_from_a_move(host, "ann", "Junk")
    assert re.search("ok +arrival", host.run("mailsift doctor --to ann@example.test"))
    host.run("systemctl start mailsift-retrain")


def test_recall_reaches_system_users(host):
    host.run("doveadm save -u ann", "From: c@phish.example\nSubject: urgent\n\nLog in now\n")
    host.run("mailsift recall --from c@phish.example")
    assert call(host, "find", "ann", "Junk", "urgent")


def test_the_mail_of_root_is_still_delivered(host):
    call(host, "send", "postmaster@example.test", "for root", "Hello")
    eventually(lambda: "for root" in host.attempt("cat /var/mail/root").stdout)


def test_a_second_run_changes_nothing(host):
    before = host.run(f"{FILES}; {PIDS}")
    assert "Nothing was changed" in host.run(APPLY)
    assert host.run(f"{FILES}; {PIDS}") == before


def test_undo_restores_the_files_and_mail_flows(host):
    host.run(UNDO)
    assert host.run(FILES) == host.stock
    assert "X-Spam" not in arrives(host, "ann", "INBOX", "unfiltered", GTUBE)
    assert "nothing to undo" in host.run(UNDO)


def test_spamassassin_is_taken_out_and_procmail_goes_on_delivering(host):
    host.run("""cp -a /etc/postfix /postfix.stock
        postconf mailbox_command=/usr/bin/procmail 'smtpd_milters=unix:/spamass/spamass.sock'
        postconf -M 'sa/unix=sa unix - n n - - pipe user=nobody argv=/usr/bin/spamc -e sendmail'
        postconf -P smtp/inet/content_filter=sa""")
    # As an admin does it: at a terminal, saying no to recall and the digest, and then yes.
    said = host.run("script -qec 'mailsift setup --apply' /dev/null", "n\nn\ny\n")
    assert "since mailbox_command is set" in said
    assert host.run("postconf -Phx smtp/inet/smtpd_milters").startswith("{ inet:127.0.0.1:11332")
    assert (
        host.run("postconf -Ph smtp/inet/content_filter; postconf -h mailbox_transport_maps") == ""
    )
    assert faults(host) == []
    host.run(f"{UNDO}; cp -a /postfix.stock/. /etc/postfix; postfix reload")


def test_a_trial_runs_beside_rspamd(host):
    host.run("systemctl disable --now mailsift mailsift-retrain.timer")  # as it is beside Rspamd
    host.run(VIRTUAL, VIRTUAL_DOVECOT[host.release] + BOTH)
    arrives(host, ANN, "INBOX", "before")
    host.stock = host.run(FILES)
    assert "with postscreen" in host.run("mailsift setup --shadow --yes")
    message = arrives(host, ANN, "INBOX", "trial", GTUBE)
    assert "X-Mailsift-Status: Yes" in message
    assert "X-Spam" not in message
    assert host.run("postconf -h incoming_milters").startswith("inet:localhost:11332, {")


def test_a_failure_halfway_leaves_all_as_it_was(host):
    before = host.run(FILES)
    host.run("systemd-run --unit squatter python3 -m http.server --bind 127.0.0.1 24")
    eventually(lambda: ":0018 " in host.run("cat /proc/net/tcp"))
    failed = host.attempt(APPLY)
    host.run("systemctl stop squatter")
    assert "mail flows as before" in failed.stderr
    assert host.run(FILES) == before
    assert "X-Mailsift-Status: Yes" in arrives(host, ANN, "INBOX", "still", GTUBE)


def test_it_takes_over_from_rspamd_and_lists_what_it_could_not_take(host):
    left = host.run(f"{APPLY} --recall --digest").partition("Left to you")[2]
    for name in ("map LINKS", "'/a.*b/'", "greylist", "signing.networks"):
        assert name in left
    assert "11332" not in host.run("postconf -Px; postconf -xh smtpd_milters non_smtpd_milters")
    assert "SENDER_BLOCKED" in arrives(host, ANN, "Spam", "pest", "Hello", "a@pest.example")
    assert "X-Spam-Status: Yes" in arrives(host, BOB, "Spam", "caught", GTUBE)
    assert arrives(host, BOB, "Trash", "own")
    assert host.run("doveconf -n").count("own.sieve") == VIRTUAL_DOVECOT[host.release].count(
        "own.sieve"
    )
    learns_from_a_move(host, BOB, "Spam")
    host.run("systemctl is-active mailsift-recall; systemctl is-active mailsift-digest.timer")
    host.run("systemctl start mailsift-digest mailsift-retrain")
    eventually(lambda: call(host, "find", BOB, "INBOX", "Junk"))
    assert faults(host) == []
    assert "Nothing was changed" in host.run(APPLY)


@pytest.mark.parametrize("subject", ["signed", "cron"])
def test_mail_is_signed_with_rspamds_key(host, subject):
    if subject == "cron":
        host.run(f"printf 'From: {ANN}\\nSubject: cron\\n\\nDone\\n' | sendmail {BOB}")
    else:
        call(host, "submit", ANN, BOB, subject)
    (message,) = eventually(lambda: call(host, "find", BOB, "INBOX", subject))
    record = "".join(re.findall('"(.*?)"', host.run("cat /record"))).encode()
    records = {b"old._domainkey.shop.test.": record}
    assert dkim.verify(message.encode(), dnsfunc=lambda name, **_: records.get(name))


@pytest.mark.parametrize(
    ("breakage", "fault"),
    [
        (
            "postconf -PX smtpd/pass/smtpd_milters; postconf -P 'smtp/inet/smtpd_milters="
            "$incoming_milters'",
            "postscreen hands the mail, does not ask",
        ),
        (
            'postconf "incoming_milters=inet:localhost:11342 $(postconf -h incoming_milters)"',
            "asks mailsift 2 times",
        ),
        ("postconf -PX submission/inet/smtpd_milters", "there are keys, but submission/inet"),
        ("postconf 'non_smtpd_milters=$smtpd_milters'", "non_smtpd_milters does not name"),
        ("sed -i '/^outgoing_m/s/=tempfail/=accept/' /etc/postfix/main.cf", "leaves unsigned"),
        (
            "sed -i s,/usr/bin/mailsift,/usr/local/bin/mailsift, "
            "/etc/dovecot/mailsift-bin/mailsift-learn",
            "exit status 127",
        ),
    ],
    ids=["postscreen", "twice", "submission", "sendmail", "accept", "learn script"],
)
def test_doctor_names_a_cure_that_works(host, breakage, fault):
    host.run(breakage)
    (found,) = faults(host)
    assert fault in found
    assert found.endswith("Run: mailsift setup --apply")
    host.run(APPLY)
    assert faults(host) == []


def test_undo_keeps_what_the_admin_has_changed_since(host):
    host.run("""postconf message_size_limit=20000000
        printf '[log]\\nformat = "json"\\n' >>/etc/mailsift/mailsift.toml""")
    host.run(UNDO)
    assert host.run("postconf -h message_size_limit") == "20000000"
    assert host.run("postconf -h virtual_transport") == "virtual"
    assert "milters" not in host.run("postconf -P smtpd/pass submission/inet")
    assert host.run("postconf -h smtpd_milters") == "inet:localhost:11332"
    assert host.run("postconf -xh non_smtpd_milters") == "inet:localhost:11332"
    assert "mailsift" not in host.run("postconf -M; doveconf -n")
    settings = host.run("grep -v '^#' /etc/mailsift/mailsift.toml").split()
    assert [word for word in settings if word.startswith("[")] == ["[milter]", "[log]"]
    assert host.run("systemctl list-units --state=active --no-legend 'mailsift*'") == ""
    assert "X-Spam" not in arrives(host, ANN, "INBOX", "after", GTUBE)


def test_removing_the_package_disconnects_it(host):
    host.run(f"{APPLY}; apt-get remove -y mailsift")
    assert "X-Spam" not in arrives(host, ANN, "INBOX", "gone", GTUBE)
