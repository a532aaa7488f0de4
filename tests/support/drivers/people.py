"""Lessons by each way, for aliases and their members. Prints what each record says, as JSON."""

import json
import re
import subprocess
import sys
from itertools import count

from tests.support import needs
from tests.support.drivers.firm import at, firm
from tests.support.rspamd import rspamc

NAMES = ("alice", "bob", "carol", "dave")
WAYS = ("move", "learn", "dashboard", "spamc", "rspamc")
GOODS = dict(zip(WAYS, ("timber", "glass", "paint", "slate", "cable"), strict=True))
SETTINGS = """
spamd.listen = "127.0.0.1:7830"
rspamd.password = "sesame"
rules = [{ name = "doubt", pattern = "remittance", points = 22 }]
recipients."accounts@example.test".allow = ["listed.example.org"]
"""
NUMBERS = count(1)


class Supplier:
    def __init__(self, ours, goods):
        self.ours, self.goods, self.address = ours, goods, f"orders@{goods}.example.org"

    def send(self, *names):
        """What the folders, `check`, the export and the dashboard say of an invoice, by user."""
        number, ours = next(NUMBERS), self.ours
        self.last = f"<{number}@{self.goods}.example.org>"
        raw = (
            f"From: {self.address}\r\nTo: {at(names[0])}\r\nSubject: {self.goods} {number}\r\n"
            f"Message-ID: {self.last}\r\nDate: Mon, 4 Jan 2027 10:00:00 +0000\r\n\r\n"
            + f"The {self.goods} that you had from us is now due. Send the {self.goods} remittance "
            f"to our {self.goods} works, and name the {self.goods} order on it.\r\n"
        )
        ours.send(raw, self.address, *names)
        self.copies = ours.copies(self.last, NAMES)
        self.entry = ours.entry(self.last, len(self.copies))
        page = ours.page(f"/journal/{self.entry}").partition('id="mailboxes"')[2]
        on_page = {
            name: said for said, name in re.findall(r'badge (\w+)".*?<bdi>(\w+)@', page, re.S)
        }
        seen = {}
        for name, (box, copy) in self.copies.items():
            found = ours.page(f"/journal?q={at(name)}")
            checked = json.loads(
                ours.command("check", "--json", "--user", at(name), "-", stdin=copy).stdout
            )
            seen[name] = {
                "folder": box,
                "header": float(re.search(rb"X-Spam-Score: (\S+)", copy)[1]),
                "check": [checked["spam"], checked["score"]],
                "entry": on_page[name],
                "search": re.search(rf'/journal/{self.entry}">\s*<span class="badge (\w+)', found)[
                    1
                ],
                "id": self.last,
            }
        return seen

    def teach(self, way, name, spam):
        ours, label = self.ours, "spam" if spam else "ham"
        copy = self.copies.get(name, self.copies["alice"])[1]
        if way == "move":
            ours.move(name, self.last, *(("INBOX", "Junk") if spam else ("Junk", "INBOX")))
        elif way == "learn":
            ours.command(
                "learn", f"--{label}", "--user", at(name), "-", stdin=copy
            ).check_returncode()
        elif way == "dashboard":
            ours.page(f"/journal/{self.entry}", {"mark": label, "user": at(name)})
        elif way == "spamc":
            command = [needs.program("spamc"), "-d", "127.0.0.1", "-p", "7830", "-u", at(name)]
            subprocess.run([*command, "-L", label], input=copy, capture_output=True, check=True)
        else:
            rspamc(
                "127.0.0.1:11333", "-P", "sesame", "-d", at(name), f"learn_{label}", message=copy
            )


def main(version):
    seen = {}
    with firm(version, NAMES, [*GOODS.values(), "listed"], SETTINGS) as ours:
        suppliers = {way: Supplier(ours, GOODS[way]) for way in WAYS}

        def each(step, *names):
            for way, supplier in suppliers.items():
                seen[f"{way}: {step}"] = supplier.send(*names)

        each("untaught", "accounts")
        for way, supplier in suppliers.items():  # nobody logs in as an alias
            for name in ("alice", "bob") if way == "move" else ("accounts",):
                supplier.teach(way, name, False)
        ours.lessons_taken()
        each("rescued, with another recipient", "accounts", "carol")
        for way, supplier in suppliers.items():
            supplier.teach(way, "bob", True)
        ours.lessons_taken()
        each("reported by a member", "accounts")

        nested = suppliers["learn"]
        seen["nested"] = nested.send("all")
        nested.teach("learn", "all", False)
        ours.lessons_taken()
        seen["nested, rescued"] = nested.send("all")
        seen["listed"] = Supplier(ours, "listed").send("accounts", "sales")
        exports = {name: ours.export(name) for name in NAMES}
        figures = re.findall(r'([\w ]+)</dt><dd class="value">(\d+)', ours.page("/"))
    for copies in seen.values():
        for name, copy in copies.items():
            (row,) = (row for row in exports[name] if row.get("message_id") == copy["id"])
            copy["export"] = [row["verdict"], row["outcome"], row["score"]]
    json.dump({"mail": seen, "figures": dict(figures)}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
