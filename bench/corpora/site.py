"""Put modern public mail together as if one site had received it.

    python -m bench.corpora.site --mail DIR [--name NAME --ham SET... --spam SET...]

DIR holds sets that bench.corpora has unpacked. Each message is cut down to what its sender wrote,
so that nothing tells who collected it, and gets the same site's delivery fields. The first half
of each set is for training and the second for testing. This writes DIR/NAME.test.index, and a
DIR/NAME.STATE.index for each state that a real site's folders may be in.

A shipped model must be built without these sets before it is judged on them.
"""

import argparse
import random
import re
from pathlib import Path

from tools.starter.as_sent import FIELD, FIRST_FIELD, LIST_WRAPPER, SENDERS_OWN

HAM = ["household", "campaigns", "parcels", "notices", "list-usrp"]
SPAM = ["redacted-spam", "household", "list-osst"]
MOST = 800  # messages of one class from one set
STAND_IN = re.compile(
    rb"(?i)\[removed\]|redacted(?:\.com)?|baddomain|example|(?:m(?:ichael )?)?stowe"
)
LIST_ADDRESS = re.compile(rb"(?im)^(?:list-post:\s*<mailto:|x-beenthere:\s*)([\w.-]+)@([\w.-]+)")
LIST_FOOTER = re.compile(rb"^_{40,}\s*\n\S+ mailing list.*\n(?:.+\n){1,3}", re.M)


def word(rng: random.Random) -> bytes:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)).encode()


def without_list(head: bytes, fields: list[bytes], body: bytes) -> tuple[list[bytes], bytes] | None:
    """None if the list has replaced the sender's address with its own."""
    if not (found := LIST_ADDRESS.search(head)):
        return fields, body
    name, site = re.escape(found[1]), re.escape(b".".join(found[2].split(b".")[-2:]))
    if any(re.match(rb"(?is)from:.*%b" % name, field) for field in fields):
        return None
    lists_own = re.compile(
        rb"(?is)list-|reply-to:.*%b|dkim-.*d=\S*(?:%b|sf\.net|emwd)" % (name, site)
    )
    fields = [re.sub(rb"(?i)\[%b\] ?" % name, b"", f) for f in fields if not lists_own.match(f)]
    if part := LIST_WRAPPER.match(body):
        fields = [field for field in fields if not field.lower().startswith(b"content-")]
        fields, body = fields + FIELD.findall(part[2]), part[3]

    def renamed(text: bytes) -> bytes:
        return re.sub(
            rb"(?i)%b" % name, b"kim", re.sub(rb"(?i)(?:lists\.)?%b" % site, b"site.test", text)
        )

    return [*map(renamed, fields)], renamed(LIST_FOOTER.sub(b"", body))


def delivered(raw: bytes, name: str, collector: bytes, rng: random.Random) -> bytes | None:
    raw = raw.replace(b"\r\n", b"\n").replace(b"hxxp", b"http").replace(b"[.]", b".")
    if name.startswith("household") and (first := FIRST_FIELD.search(raw)):
        raw = raw[first.start() :]  # some open with the log of the program that saved them
    raw = re.sub(collector, b"kim@site.test", STAND_IN.sub(word(rng), raw))
    head, _, body = raw.partition(b"\n\n")
    fields = [field for field in FIELD.findall(head + b"\n") if SENDERS_OWN.match(field)]
    if name.startswith("list-"):
        if not (unwrapped := without_list(head, fields, body)):
            return None
        fields, body = unwrapped
    host, address = b"mail.%b.net" % word(rng), b"93.%d.%d.%d" % (*rng.sample(range(1, 255), 3),)
    date = next((f[5:].strip() for f in fields if f.lower().startswith(b"date:")), b"")
    ours = (
        b"Delivered-To: kim@site.test\nReceived: from %b (%b [%b])\n"
        b"\tby mx.site.test (Postfix) with ESMTPS id %X\n\tfor <kim@site.test>; %b\n"
        b"To: kim@site.test\n"
    ) % (host, host, address, rng.getrandbits(40), date)
    return b"".join([ours, *fields, b"\n", body])


def halves(options: argparse.Namespace, name: str, label: str) -> tuple[list[str], list[str]]:
    mail, rng = options.mail, random.Random(f"{name} {label}")
    listed = (mail / f"{name}.index").read_text().splitlines()
    paths = [line.split()[1] for line in listed if line.startswith(label)]
    lines = []
    for number in sorted(rng.sample(range(len(paths)), min(MOST, len(paths)))):
        if message := delivered((mail / paths[number]).read_bytes(), name, options.collector, rng):
            path = Path(options.name, label, f"{name}-{number:05}.eml")
            (mail / path).parent.mkdir(parents=True, exist_ok=True)
            (mail / path).write_bytes(message)
            lines.append(f"{label} {path}\n")
    return lines[: len(lines) // 2], lines[len(lines) // 2 :]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--mail", type=Path, required=True)
    parser.add_argument("--name", default="site")
    parser.add_argument("--ham", nargs="+", default=HAM)
    parser.add_argument("--spam", nargs="+", default=SPAM, help="the first is the one kind")
    parser.add_argument(
        "--collector", type=str.encode, default="(?!)", help="a pattern for its address"
    )
    options, rng = parser.parse_args(), random.Random(0)
    hams = [halves(options, name, "ham") for name in options.ham]
    spams = [halves(options, name, "spam") for name in options.spam]
    ham, spam = ([line for early, _ in sets for line in early] for sets in (hams, spams))
    mixed = rng.sample(spam, len(spam))
    states = {
        "test": [line for _, late in hams + spams for line in late],
        "no-junk": ham,
        "one-kind": ham + spams[0][0][-60:],
        "little-junk": ham + mixed[:60],
        "misfiled": ham + mixed[:60] + ["ham" + line[4:] for line in mixed[60:90]],
        "small": rng.sample(ham, 100) + mixed[:100],
        "train": ham + spam,
    }
    for state, lines in states.items():
        rng.shuffle(lines)
        (options.mail / f"{options.name}.{state}.index").write_text("".join(lines))
        count = sum(line.startswith("spam") for line in lines)
        print(f"{options.name}.{state}: {len(lines) - count} ham, {count} spam")


if __name__ == "__main__":
    main()
