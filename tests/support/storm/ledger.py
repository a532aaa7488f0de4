"""What was sent, what was answered and what arrived, and whether these agree."""

import re
from collections import Counter

from .letters import FIRST_FIELD, HONEYPOT

NUMBER = re.compile(rb"Message-ID: <(\d+)@storm")
OURS = re.compile(
    rb"(?:(?:X-Spam[\w-]*|X-Auto-Response-Suppress|Authentication-Results):[^\r\n]*\r\n(?:\t[^\r\n]*\r\n)*)+"
)
STATUS = re.compile(rb"^X-Spam-Status: (?:No, )?(Yes|unscanned=\w+|score)", re.M | re.I)
VERDICTS = {b"Yes": "spam", b"score": "ham"}


class Ledger:
    """Accounts are by message number and recipient."""

    def __init__(self):
        self.letters = {}
        self.counts = Counter()
        self.arrivals = Counter()
        self._tries = Counter()
        self._accepted, self._refused = set(), set()
        self._refused_by_sink = set()
        self._shared = set()  # a honeypot's, accepted in one reply with a real recipient
        self._wrongs = []

    def trying(self, letter, recipients):
        self.letters[letter.number] = letter
        self._tries.update((letter.number, each) for each in recipients)

    def answered(self, letter, replies):
        """Note the reply for each recipient, and return those who must be tried again."""
        taken = {each for each, reply in replies.items() if reply.startswith(b"2")}
        if HONEYPOT in taken and len(taken) > 1 and letter.entrance != "lmtp":
            self._shared.add((letter.number, HONEYPOT))
        again = []
        for recipient, reply in replies.items():
            account = letter.number, recipient
            if recipient in taken:
                self._accepted.add(account)
            elif reply.startswith(b"5"):
                self._refused.add(account)
                if account not in self._refused_by_sink:
                    self.wrong("wrongly refused", f"{account} by {letter.entrance}: {reply!r}")
            else:
                again.append(recipient)
        self.counts["tries deferred or cut off"] += bool(again)
        return again

    def sink_refused(self, number, recipients=None):
        recipients = recipients or self.letters[number].recipients
        self._refused_by_sink.update((number, each) for each in recipients)
        # By SMTP, the one reply is a honeypot's too.
        self._refused_by_sink.add((number, HONEYPOT))

    def arrived(self, message, sender, recipients):
        """A message has been delivered."""
        if not (letter := self._letter_of(message)):
            return
        ours = message[: max(message.find(FIRST_FIELD), 0)]
        verdicts = STATUS.findall(ours)
        if message[len(ours) :] != letter.due():
            self.wrong("altered", f"{letter.number} by {letter.entrance}")
        elif not OURS.fullmatch(ours) or b"forged" in ours or len(verdicts) != 1:
            self.wrong("not one verdict", f"{letter.number}: {ours[:300]!r}")
        elif sender != letter.sender or not set(recipients) <= set(letter.recipients) - {HONEYPOT}:
            self.wrong("misdirected", f"{letter.number}: {sender} to {recipients}")
        elif verdicts == [b"unscanned=error"]:
            self.wrong("scan failed", letter.number)
        else:
            self.counts[VERDICTS.get(verdicts[0]) or verdicts[0].decode()] += 1
            if letter.entrance == "delivery":  # the stage takes the seal off what it has judged
                self.counts["judged again at delivery"] += b"X-Spam-Seal" not in ours
            self.counts["judged without DNS"] += b"X-Spam-DNS: unavailable" in ours
        self.counts["deliveries"] += 1
        self.arrivals.update((letter.number, each) for each in recipients)

    def kept(self, message):
        """A message has been found among those caught by the honeypot."""
        if letter := self._letter_of(message):
            if message != letter.text():
                self.wrong("altered", f"{letter.number} in the store")
            self.arrivals[letter.number, HONEYPOT] += 1

    def wrong(self, kind, detail):
        self._wrongs.append(f"{kind}: {detail}")

    def wrongs(self):
        missing = self._accepted - self.arrivals.keys() - self._shared
        open_ = self._tries.keys() - self._accepted - self._refused
        # A copy too many is SMTP's own only if a try went without its answer.
        doubled = [each for each, times in self.arrivals.items() if times > self._tries[each]]
        found = {"lost": missing, "never got through": open_, "doubled": doubled}
        return self._wrongs + [f"{kind}: {a}" for kind in found for a in sorted(found[kind])]

    def figures(self):
        entrances = Counter(f"by {letter.entrance}" for letter in self.letters.values())
        return {
            "messages": len(self.letters),
            **dict(entrances.most_common()),
            "recipients": len(self._tries),
            "recipients accepted": len(self._accepted),
            "recipients refused": len(self._refused),
            "duplicates": sum(self.arrivals.values()) - len(self.arrivals),
            "kept by the honeypot": sum(each == HONEYPOT for _, each in self.arrivals),
            "delivered without the honeypot's copy": len(self._shared - self.arrivals.keys()),
            **dict(sorted(self.counts.items())),
        }

    def _letter_of(self, message):
        number = NUMBER.search(message)
        if not (letter := number and self.letters.get(int(number[1]))):
            self.wrong("never sent", message[:300])
        return letter
