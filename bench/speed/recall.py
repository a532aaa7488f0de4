"""How long `mailsift recall` takes for 1,000 copies among other mail.

python -m bench.speed.recall INDEX          (as root, with Dovecot installed)
"""

import argparse
import itertools
import json
import subprocess
import time
from pathlib import Path

from bench.report import print_table
from mailsift.sources.labelled import LabelledMail
from tests.support.cli import mailsift
from tests.support.dovecot import Dovecot

COPIES, OTHERS = 1000, 10_000


def seconds(spam, ham, count):
    users = [f"user{number}@example.test" for number in range(count)]
    with Dovecot(users=users) as dovecot:
        mail = [b"Message-ID: <%d@x.example>\n" % n + spam for n in range(COPIES)]
        mail += itertools.islice(itertools.cycle(ham), OTHERS)
        for number, (user, raw) in enumerate(zip(itertools.cycle(users), mail)):
            for name in ("cur", "tmp", "new"):
                (folder := dovecot.folder / "home" / user / "Maildir" / name).mkdir(
                    parents=True, exist_ok=True
                )
            (folder / f"{int(time.time())}.{number}.bench").write_bytes(raw)
        subprocess.run(["chown", "-R", "nobody", dovecot.folder / "home"], check=True)
        # As a delivery and a mail client would have done by now.
        fetch = [*dovecot.command("doveadm"), "fetch", "-A", "guid hdr.from hdr.subject", "all"]
        subprocess.run(fetch, stdout=subprocess.DEVNULL, check=True)
        config = dovecot.folder / "mailsift.toml"
        config.write_text(f"recall.doveadm = {json.dumps(dovecot.command('doveadm'))}\n")
        for words, said in (("-", f"Moved {COPIES:,}"), ("--undo", f"Put {COPIES:,}")):
            began = time.perf_counter()
            done = mailsift("recall", "--config", config, words, stdin=spam)
            assert said in done.stdout.decode(), done
            yield f"{time.perf_counter() - began:.1f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("index", type=Path)
    mail = list(LabelledMail(indexes=(parser.parse_args().index,)).examples())
    spams = sorted((each.raw for each in mail if each.spam), key=len)
    spam, ham = spams[len(spams) // 2], [each.raw for each in mail if not each.spam]
    rows = [[f"{count:,}", *seconds(spam, ham, count)] for count in (40, 1000)]
    print_table(["Mailboxes", "Recall, s", "Undo, s"], rows)


if __name__ == "__main__":
    main()
