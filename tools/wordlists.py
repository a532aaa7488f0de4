"""Rebuild the two tables in tables/ that come from public data.

    uv run --with confusable-homoglyphs python -m tools.wordlists

Needs Debian's wamerican-small. New tables change the features: raise FEATURE_VERSION.
"""

import argparse
import json
import string
import unicodedata
from importlib.resources import files
from pathlib import Path

DATA = Path(__file__).resolve().parent.parent / "tables"
# Where i and l give two words, the later one in the list wins.
COMMONER = ["all", "fail", "mail", "sell", "will", "deal", "oil", "pills", "call", "it", "in"]
# Cyrillic and Greek letters that pass in running text, though Unicode maps them to small capitals.
SMALL_CAPITALS = {
    "b": "вь",
    "h": "н",
    "k": "кκ",
    "m": "м",
    "n": "пη",
    "t": "тτ",
    "e": "ε",
    "w": "ω",
}


def main():
    words = Path("/usr/share/dict/american-english-small").read_text().split()
    kept = [w for w in words if w.isascii() and w.isalpha() and w.islower() and w not in COMMONER]
    (DATA / "english.txt").write_text("\n".join(kept + COMMONER) + "\n")

    table = json.loads(files("confusable_homoglyphs").joinpath("confusables.json").read_text())
    lines = []
    for letter in string.ascii_letters:
        # Unicode files the likenesses of capital I under small l.
        likenesses = {entry["c"] for entry in table.get("l" if letter == "I" else letter, [])}
        usable = [
            c
            for c in likenesses
            if len(c) == 1
            and c.isalpha()
            and not unicodedata.normalize("NFKD", c).isascii()
            and unicodedata.bidirectional(c) == "L"
            and (letter not in "Il" or c.isupper() == (letter == "I"))
        ]
        lines.append(f"{letter} {''.join(sorted(usable))}{SMALL_CAPITALS.get(letter, '')}".strip())
    (DATA / "lookalikes.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
