"""Fuzzes for the message under 100 KB that costs most CPU. Exits 1 if one is over the limit.

    uv run python -m bench.speed.slow_mail [--seconds N] [--seed N] [--size BYTES] [--only KIND]

Coverage does not lead to slow inputs, so this fuzzer is led by cost. It breeds recipes, which are
pieces of mail that stand once or are repeated to fill the size, and keeps the costliest of each
kind. A message is scored, searched for links, put to a rule in each place, and tagged. Every
second look is taken, whatever the score, and no PDF or image is opened.
"""

import argparse
import base64
import io
import math
import random
import re
import sys
import tarfile
import time
from pathlib import Path
from unittest import mock

from bench.report import print_table
from mailsift import pipeline
from mailsift.mail.links import link_domains
from mailsift.mail.tagging import tag
from mailsift.model import second_look
from tests.fuzz.targets.messages import ALL_WORDS, SESSION, strict_pipeline

LIMIT_MS = 50
KEPT = 6  # recipes of each kind

Recipe = tuple[tuple[str, int], ...]  # pieces: a text, and its share of the size or 0 for once


def tar_of(count: int, compression: str) -> str:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for number in range(count):
            archive.addfile(tarfile.TarInfo(f"{number}.pdf.exe"))
    return base64.encodebytes(file.getvalue()).decode()


# In a seed, «piece» is repeated. In any piece ① is a new number, ② a new word, ③ a new character.
TEXT, HTML = (f"Content-Type: text/{kind}; charset=utf-8\n\n" for kind in ("plain", "html"))
PARTS, NEXT = "Content-Type: multipart/mixed; boundary=b\n\n--b\n", "\n--b\n"
SHOWN = "<style>.h{display:none}@media(a){.h{display:block}}</style><p class=h>covered</p>"
NOTE = f"{PARTS}\nPlease see what is attached.{NEXT}"  # or attached text would be the main text
ATTACHED = "Content-Disposition: attachment\n"
LINKED, DISGUISED = "<a href=http://②.de>c4sh", "c.a.s.h v1agra frее ② http://②.com "
NESTED = ",".join(f".{outer} .{inner}" for outer in "abcdefgh" for inner in "abcdefgh")
CLASSED = "<i class='a b c d e f g h'>"
BINARY = "Content-Type: a/b\nContent-Transfer-Encoding: base64\n\n"
SPELLED = "f r e e c a s h ③ n o w q x "
HOP = "Received: from ② ([192.0.2.1]) by ②.com; 1 Jan 2027 10:00\n"
INNER = PARTS.replace("b\n", "c\n") + "\n②\n--c\n" * 150
SEEDS = {
    "words": TEXT + "«② »",
    "disguises": TEXT + "«v1agr@ c.a.s.h ②0② frее »",
    "spaced letters": TEXT + f"«{SPELLED}»",
    "styled letters": TEXT + "«𝐟𝐫𝐞𝐞 ᴄᴀꜱʜ ②\u200b② »",
    "scripts": TEXT + "«③③ ③\u0301»",
    "reply": "In-Reply-To: <1@a>\n" + TEXT + "«② wrote:\n> > v1agra ②\n»",
    "links": TEXT + "«http://②.②.com/ »",
    "foreign links": TEXT + "«http://③②③.xn--②.de/ »",
    "wrapped links": TEXT + "«http://google.de/url?q=http://urldefense.us/v3/__http://②*__;w6k »",
    "tags": HTML + SHOWN + "«<p ②=①>②»",
    "nests": HTML + SHOWN + "<div>" * 520 + "«<li> »",
    "open formatting": HTML + SHOWN + "<p>«<b id=①>»</p>«<p>a»",
    "formatted nests": HTML + "<p>«<b ①>»</p>" + "<div>" * 520 + "«<li>a»",
    "styles": HTML + SHOWN + "«<i style=color:#①;font:①px>a</i>»",
    "sheets": HTML + SHOWN + "<style>«.② .②,#②{color:#①}»</style>«<p class=②>a»",
    "nested selectors": HTML + SHOWN + "<style>.a .b,.c .a{color:red}</style>«<i class='a b c'>a»",
    "cascades": HTML + SHOWN + f"<style>{NESTED}{{color:red}}</style>«{CLASSED * 12}a</p>»",
    "long link": HTML + SHOWN + "<p><a href='«②»'>«<p>a»",
    "hidden text": HTML + SHOWN + "«<p hidden id=①><a href=//②.com>②</a></p>»",
    "page links": HTML + SHOWN + "«<a href=http://②.②.com>www.②.org</a>»",
    "pages": PARTS + "«" + HTML + SHOWN + "<p ②>v1agra" * 30 + NEXT + "»",
    "attached pages": NOTE + f"«{ATTACHED}{HTML}{SHOWN}{LINKED * 99}{NEXT}»",
    "attached texts": NOTE + f"«{ATTACHED}{TEXT}{DISGUISED * 150}{NEXT}»",
    "attached spelling": NOTE + f"«{ATTACHED}{TEXT}{SPELLED * 150}{NEXT}»",
    "views and header": f"«{HOP}»{NOTE}«{ATTACHED}{TEXT}{'cash ② ' * 99}{NEXT}»",
    "invitations": NOTE + "Content-Type: text/calendar\n\n«SUMMARY;a=b:<p>② http://②.com\n»",
    "files": PARTS + "«Content-Type: a/b; name=②.pdf.exe\n\nMZ" + NEXT + "»",
    "messages": NOTE + f"«Content-Type: a/b; name=②.eml\n\n{INNER}{NEXT}»",
    "archives": NOTE + f"«{BINARY}{tar_of(1000, 'gz')}{NEXT}»«{BINARY}{tar_of(1000, 'bz2')}{NEXT}»",
    "fields": "«X-Spam-②: ②\n»\na",
    "encoded words": "«Subject: " + "=?utf-8?q?②?= =?koi8-r?b?②?= " * 99 + "\n»\na",
    "addresses": "«To: " + "③ <②@③②.de>, " * 99 + "\n»\na",
    "results": "«Authentication-Results: front.test; dkim=pass (②) header.d=②.com\n»"
    "Received: from a ([192.0.2.1]) by mx.test\n\na",
    "signatures": "«DKIM-Signature: d=③②.com\n»From: a@paypal.com\n\na",
    "parameters": PARTS + "«Content-Type: text/plain" + "; ②*①*=%41" * 99 + "\n\na" + NEXT + "»",
}
WORDS = [
    *ALL_WORDS.decode(errors="ignore").split("|"),
    *"①②③ .-_@$!<>\"'=;,\\ßéа\u200b\u0301",
    *{word for seed in SEEDS.values() for word in re.findall(r"<[^<>«»]+>|[^\s<«»]+", seed)},
]
WORDS.sort()


def recipe_of(seed: str) -> Recipe:
    return tuple((text, 8 * (at % 2)) for at, text in enumerate(re.split("[«»]", seed)) if text)


def mutated(recipe: Recipe, other: Recipe, dice: random.Random) -> Recipe:
    pieces = list(recipe)
    text, share = pieces[at := dice.randrange(len(pieces))]
    start = dice.randrange(len(text) + 1)
    end = start + dice.choice((0, 0, 1, 2, 5, 20))
    pieces[at : at + 1] = dice.choice(
        [
            [(text[:start] + dice.choice(WORDS) + text[end:], share)],
            [(text[:start] + text[end + 1 :], share)],
            [(text, dice.choice((1, 2, 4, 8, 16, 32)) if share else 0)],
            [(text, share), (dice.choice(WORDS), dice.choice((0, 1, 8)))],
            [(text, share), dice.choice(other)],
            [(text, share), (NEXT, 0), *other],
            [],
        ]
    )
    return tuple(piece for piece in pieces if piece[0])[:12] or recipe


def message_of(recipe: Recipe, size: int, dice: random.Random) -> bytes:
    """Its numbers and words are new each time, so that no cache has seen them."""
    new = {
        "①": lambda: str(dice.randrange(100, 1000)),
        "②": lambda: "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=4)),
        "③": lambda: chr(dice.choice((0x400, 0x4E00, 0x2200)) + dice.randrange(256)),
    }

    def filled(text: str) -> bytes:
        return re.sub("[①②③]", lambda mark: new[mark[0]](), text).encode()

    room = size - sum(len(filled(text)) for text, share in recipe if not share)
    shares = sum(share for _, share in recipe) or 1
    pieces = (
        filled(text * (room * share // shares // len(filled(text)) if share else 1))
        for text, share in recipe
    )
    return b"".join(pieces)[: size - 1]


def cost_of(raw: bytes) -> float:
    """Milliseconds of CPU."""
    judge, began = strict_pipeline(), time.thread_time()
    examined = judge.examine(raw, SESSION)
    link_domains(examined.reading.views)
    tag(raw, examined.verdict)
    return 1000 * (time.thread_time() - began)


def search(kinds: list[str], seconds: float, size: int, dice: random.Random) -> dict[str, Recipe]:
    def cost(recipe: Recipe, tries: int = 1) -> float:
        return min(cost_of(message_of(recipe, size, dice)) for _ in range(tries))

    seeds = {kind: recipe_of(SEEDS[kind]) for kind in kinds}
    kept = {kind: [(cost(seed, 2), seed)] for kind, seed in seeds.items()}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        best = kept[dice.choice(kinds)]
        recipe = dice.choice(best)[1]
        for _ in range(dice.choice((1, 1, 2, 3))):
            recipe = mutated(recipe, dice.choice(kept[dice.choice(kinds)])[1], dice)
        if (spent := cost(recipe)) > best[-1][0]:
            best[:] = sorted([*best, (min(spent, cost(recipe)), recipe)], reverse=True)[:KEPT]
    return {kind: best[0][1] for kind, best in kept.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=300, help="(300)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=100_000, help="in bytes (100,000)")
    parser.add_argument("--only", action="append", choices=SEEDS, metavar="KIND")
    parser.add_argument("--out", type=Path, default=Path("build/slow-mail"), help="for the finds")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    dice, rows = random.Random(options.seed), []
    always = {"SURELY_SPAM": math.inf, "BEYOND_ANY_TEXT": -math.inf, "PASSAGE_LEAD": -math.inf}
    with (
        mock.patch.multiple(second_look, **always),
        mock.patch.object(pipeline, "open_documents", lambda _: []),
    ):
        found = search(options.only or [*SEEDS], options.seconds, options.size, dice)
        for kind, recipe in found.items():
            messages = [message_of(recipe, options.size, dice) for _ in range(5)]
            (options.out / f"{kind.replace(' ', '-')}.eml").write_bytes(messages[0])
            rows.append((sorted(map(cost_of, messages))[2], kind))
    print_table(["grown from", "CPU ms"], [[kind, f"{ms:.0f}"] for ms, kind in sorted(rows)[::-1]])
    sys.exit(max(rows)[0] > LIMIT_MS)


if __name__ == "__main__":
    main()
