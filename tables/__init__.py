"""The tables of words and domains that ship in this folder. NOTICE has their credits."""

from functools import cache
from importlib.resources import files
from typing import Literal

Name = Literal[
    "abused_suffixes",
    "alias_services",
    "bait",
    "free_hosting",
    "free_mail",
    "known_domains",
    "shorteners",
]


def text_of(name: str) -> str:
    return files(__package__).joinpath(f"{name}.txt").read_text("utf-8")


@cache
def table(name: Name) -> frozenset[str]:
    return frozenset(text_of(name).split())
