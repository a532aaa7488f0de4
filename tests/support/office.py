"""An office's mail through the pipeline and the store, with no servers."""

import asyncio
import re
import time

from mailsift.config.file import parse_config
from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.mail.evidence import Evidence, Signature
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope, Fate
from mailsift.pacing import Pace
from mailsift.pipeline import Pipeline, open_model
from mailsift.service.delivery import judge_copies
from mailsift.service.seal import seal, seal_key
from mailsift.store import traces
from mailsift.store.acquaintances import meet, meetings
from mailsift.store.copies import Delivery, write_copies
from mailsift.store.journal import Entry, latest_entry, write_entries
from mailsift.store.serialise import message_key

ANN, BOB, CY, ACCOUNTS, SALES = (
    f"{n}@firm.test" for n in ("ann", "bob", "cy", "accounts", "sales")
)
SUPPLIER = "orders@timber.example"
SUSPECT = '[[rules]]\nname = "p"\npattern = "remittance"\npoints = 20\n'
SIGNATURE = (
    "Kind regards, Orla Finch, sales office. Timber and Board Limited is a company registered in "
    "England and Wales, with its registered office at Mill Lane, Hexham. This message and all "
    "files sent with it are confidential and only for the person to whom they are addressed."
    " If you have it in error, please tell the sender at once and delete it from your system. Any "
    "views expressed are those of the author alone. We scan our mail for viruses, but accept no "
    "liability for damage caused by anything that it may carry. All goods are supplied under our "
    "standard terms of trade, which we will gladly post on request. Please think of the forests "
    "before you print this page."
)
BANNER = (
    "CAUTION: This email originated from outside of the organisation.\nDo not click links or open "
    "attachments unless you recognise the sender and know the content is safe."
)
FRAUD = "Following the audit we have moved to another branch, and the details are in the annex."


def letter(number, subject, text, sender=SUPPLIER, head="", date="Mon, 4 Jan 2027 10:00:00 +0000"):
    return (
        f"{head}From: Orla Finch <{sender}>\r\nTo: office@firm.test\r\nSubject: {subject}\r\n"
        f"Date: {date}\r\n"
        f"Message-ID: <{number}@mail.example>\r\n\r\n{text}\r\n"
    ).encode()


def invoice(number):
    text = (
        f"Invoice {number} for the oak boards is due in thirty days. Please send your remittance "
    )
    return letter(number, f"Invoice {number}", text + "advice to this address when you have paid.")


def delivery_note(number, text="Your pallets leave our yard on Tuesday."):
    return letter(number, f"Delivery note {number}", f"{text}\r\n\r\n{SIGNATURE}")


def signed(raw):
    domain = re.search(rb"(?m)^From:.*@([\w.]+)", raw)[1].decode()
    return Evidence(dkim=(Signature("pass", domain),), dmarc="pass", from_domain=domain)


def fate_of(verdict):
    return Fate("tagged" if verdict.spam else "passed")


class Office:
    """The milter and the delivery stage, with a mail server that expands two aliases."""

    ALIASES = {ACCOUNTS: [ANN, BOB], SALES: [CY]}  # noqa: RUF012

    def __init__(self, folder, store, settings, stage=True):
        listeners = "milter = {}\nweb = {}\ndns.enabled = false\n" + "delivery = {}\n" * stage
        self.text = f'state_dir = "{folder}/state"\ndecision.threshold = 5\n{listeners}{settings}'
        self.config = parse_config(self.text.encode(), folder / "mailsift.toml")
        self.store, self.stage = store, stage
        self.client, self.evidence = "93.184.216.34", signed  # of the mail that arrives
        self.load()

    def load(self):
        self.pipeline = Pipeline(self.config, open_model(self.config), headings=True)
        self.teacher = Teacher(self.store, self.pipeline)

    def arrive(self, raw, *recipients):
        """The milter's verdict, which is journalled."""
        Follower().follow(self.pipeline, self.store)
        queue_id = f"Q{time.monotonic_ns()}"
        self.envelope = Envelope("a@mail.example", recipients, self.client, queue_id=queue_id)
        verdict = self.pipeline.judge(raw, self.envelope, evidence=self.evidence(raw))
        entries = [Entry(time.time(), "milter", self.envelope, verdict, fate_of(verdict))]
        write_entries(self.store, entries)
        traces.write_traces(self.store, entries)
        return verdict

    def copies(self, raw, *recipients):
        verdict, envelope = self.arrive(raw, *recipients), self.envelope
        sealed = seal(seal_key(self.config.state_dir), envelope, verdict)
        mailboxes = tuple(each for to in recipients for each in self.ALIASES.get(to, [to]))
        queued = tag(raw, verdict._replace(seal=sealed)), envelope._replace(recipients=mailboxes)
        copies = asyncio.run(judge_copies(self.pipeline, Pace(), *queued)).copies
        done = [
            Delivery(time.time(), envelope.queue_id, each, fate_of(each.verdict)) for each in copies
        ]
        write_copies(self.store, done)
        meet(self.store, [m for each in copies for m in meetings([each.address], each.verdict)])
        return copies

    def junked(self, raw, *recipients):
        """Those in whose Junk it lands."""
        if not self.stage:
            return list(recipients) if self.arrive(raw, *recipients).spam else []
        return [copy.address for copy in self.copies(raw, *recipients) if copy.verdict.spam]

    def teach(self, raw, spam, user, source="learn"):
        return self.teacher.teach(raw, spam, user, source, evidence=signed(raw))

    def mark(self, raw, spam, user):
        entry = latest_entry(self.store, key_of(self, raw))
        trace = traces.trace_of(self.store, entry["id"])
        return self.teacher.teach_entry(entry, trace, spam, user, "dashboard")


def key_of(office, raw):
    return message_key(office.pipeline.examine(raw).reading.message)
