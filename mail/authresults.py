"""Writes and reads the value of an Authentication-Results field (RFC 8601). No I/O.

Any text can be read, in linear time. Whether a field may be believed is for the caller to decide.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from .decoding import decode_header
from .evidence import Evidence, Signature
from .mime import MAX_FIELD_LENGTH

_ONE_LINE = 78 - len("Authentication-Results: ")
_COMMON = {"pass", "fail", "none", "temperror"}
_RESULTS = {
    "iprev": {"pass", "fail", "permerror"},
    "spf": _COMMON | {"softfail", "neutral", "permerror"},
    "dkim": _COMMON | {"neutral", "policy", "permerror"},
    "dmarc": _COMMON | {"permerror"},
    "arc": _COMMON,
}
_SYNONYMS = {"hardfail": "fail", "reject": "fail", "tempfail": "temperror", "permfail": "permerror"}
_POLICIES = ("none", "quarantine", "reject")

_TOKEN = re.compile(r"[A-Za-z0-9_.-]+")
_NAME = re.compile(r"[\w.-]{1,253}")
_PIECE = re.compile(r'\\.?|[()"]|[^()"\\]+', re.S)
_QUOTED = re.compile(r'"([^"]*)"')
_PAIR = re.compile(r"\s*+([\w-]++(?:\s*+\.\s*+[\w-]++)?)(?:\s*+/\s*+\d++)?\s*+=\s*+(\S*)|\s*+\S+")
_ID = re.compile(r"[\x00- \x7f-\xa0]*([^\x00- \x7f-\xa0;/,]*)")
_PLAIN_ID = re.compile(rb"\s*+([A-Za-z0-9_.-]++)(?:[\s;]|=(?!\?))")
_LONGEST_ODD_FIELD = 1024  # bytes
_MOST_MARKS = 32  # in such a field: each is a step of `lexemes` or of decoding
_POLICY_NOTE = re.compile(r"\b(?:p|policy)=(none|quarantine|reject)\b", re.I)


class _Result(NamedTuple):
    method: str
    result: str
    properties: dict[str, str]
    comments: str


def format_results(authserv_id: str, evidence: Evidence) -> str:
    """The field's value, in ASCII. A long one is folded with LF and a tab."""
    clauses = [_value(authserv_id), *(list(_clauses(evidence)) or ["none"])]
    line = "; ".join(clauses)
    return line if len(line) <= _ONE_LINE else ";\n\t".join(clauses)


def _clauses(found: Evidence) -> Iterator[str]:
    if found.reverse is not None:
        yield _clause("iprev", "pass" if found.reverse else "fail", {"policy.iprev": found.client})
    if found.spf:
        yield _clause("spf", found.spf, {"smtp.mailfrom": found.spf_domain})
    if found.dkim == ():
        yield "dkim=none"
    for one in found.dkim or ():
        yield _clause("dkim", one.result, {"header.d": one.domain, "header.s": one.selector})
    if found.dmarc:
        properties = {"header.from": found.from_domain, "policy.dmarc": found.dmarc_policy}
        yield _clause("dmarc", found.dmarc, {**properties})
    if found.arc:
        yield _clause("arc", found.arc, {"policy.author": "pass" if found.arc_dmarc_pass else ""})


def _clause(method: str, result: str, properties: dict[str, str | None]) -> str:
    pairs = {method: result, **properties}
    return " ".join(f"{name}={_value(text)}" for name, text in pairs.items() if text)


def _value(text: str) -> str:
    # Careless readers split at ";" and "=" even within quotes, so those are not written at all.
    text = re.sub(r'[^!-~]|["\\();=]', "?", text[:255])
    return text if _TOKEN.fullmatch(text) else f'"{text}"'


def lexemes(value: str) -> Iterator[tuple[str, str]]:
    """Splits a structured field (RFC 5322, 3.2) into "text", "quoted" and "comment" pieces.

    Escapes are resolved. A quoted string or comment that never closes is of the form "open".
    """
    depth, quoted = 0, False
    held: list[str] = []
    for piece in _PIECE.findall(value):
        if quoted and piece == '"':
            quoted = False
            yield "quoted", "".join(held)
        elif depth == 1 and piece == ")":
            depth = 0
            yield "comment", "".join(held)
        elif quoted or depth:
            if depth:
                depth += (piece == "(") - (piece == ")")
            held.append(piece.removeprefix("\\"))
        elif piece in '("':
            depth, quoted, held = int(piece == "("), piece == '"', []
        else:
            yield "text", piece
    if quoted or depth:
        yield "open", "".join(held)


def authserv_id(value: str) -> str:
    """Whose field this claims to be, as the most lenient reader would see it."""
    if "=?" in value:
        value = decode_header(value.encode("latin-1", "replace").decode("latin-1"))
    plain = "".join(" " if form == "comment" else text for form, text in lexemes(value))
    found = _ID.match(plain.replace("\\", ""))
    return found[1].lower().rstrip(".") if found else ""


def may_claim(value: bytes, own_id: str) -> bool:
    """Whether a reader might take this raw field for ours. The work does not grow with its size.

    A field that buries its name under comments, quotes or encoded words is taken to.
    """
    if plain := _PLAIN_ID.match(value, 0, _LONGEST_ODD_FIELD):
        return plain[1].decode().lower().rstrip(".") == own_id
    if len(value) > _LONGEST_ODD_FIELD:
        return True
    marks = len(value) - len(value.translate(None, b'()"\\?'))
    return marks > _MOST_MARKS or authserv_id(" ".join(value.decode("latin-1").split())) == own_id


def _split(value: str) -> list[tuple[list[str], list[str]]]:
    """The text and the comments of each clause. Quoted text is %-encoded, so that it is inert."""
    clauses: list[tuple[list[str], list[str]]] = [([], [])]
    for form, text in lexemes(value):
        if form == "open":
            return clauses[:-1]
        if form == "comment":
            if text.count('"') % 2:
                # A verifier copied a quoted address with a ")" in it: the rest is the sender's.
                return clauses
            clauses[-1][0].append(" ")
            clauses[-1][1].append(text)
        elif form == "quoted":
            clauses[-1][0].append(f'"{quote(text, safe="", errors="replace")}"')
        elif text.startswith("\\"):
            clauses[-1][0].append("?")
        else:
            first, *others = text.split(";")
            clauses[-1][0].append(first)
            clauses.extend(([other], []) for other in others)
    # A field that was cut short may end in the first half of a domain name.
    return clauses[:-1] if len(value) >= MAX_FIELD_LENGTH else clauses


def _results(value: str) -> Iterator[_Result]:
    for text, comments in _split(value)[1:]:
        pairs = _PAIR.findall("".join(text).strip().lower())
        if not pairs:
            continue
        method, result = pairs[0]
        result = _SYNONYMS.get(result, result)
        if result in _RESULTS.get(method, ()):
            properties = {
                "".join(name.split()): _QUOTED.sub(lambda found: unquote(found[1]), content)
                for name, content in reversed(pairs[1:])
            }
            yield _Result(method, result, properties, " ".join(comments))


def _domain(identity: str) -> str:
    domain = identity.rpartition("@")[2].removesuffix(">").removesuffix(".")
    return domain if _NAME.fullmatch(domain) else ""


def parse_results(values: Sequence[str]) -> Evidence:
    """Merges fields, given from the top down. For each method the first field that has it wins."""
    methods: dict[str, list[_Result]] = {}
    every_spf = []
    for value in values:
        here: dict[str, list[_Result]] = {}
        for one in _results(value):
            here.setdefault(one.method, []).append(one)
        every_spf += here.get("spf", [])
        # OpenDKIM can write a field for each signature, so those add up.
        known = methods.get("dkim", [])
        seen = {_signature(one) for one in known}
        added = [one for one in here.get("dkim", []) if _signature(one) not in seen]
        methods = here | methods | {"dkim": known + added}
    found: dict[str, Any] = {}
    for one in methods.get("iprev", [])[:1]:
        found["reverse"] = one.result == "pass"
        found["client"] = one.properties.get("policy.iprev") or one.properties.get("smtp.remote-ip")
    if every_spf:
        # The result for the HELO name counts only if there is none for the sender.
        one = min(every_spf, key=lambda spf: "smtp.mailfrom" not in spf.properties)
        sender = one.properties.get("smtp.mailfrom", "").strip("<>")
        found["spf"] = one.result
        found["spf_domain"] = _domain(sender or one.properties.get("smtp.helo", ""))
    if methods.get("dkim"):
        found["dkim"] = tuple(_signature(one) for one in methods["dkim"] if one.result != "none")
    for one in methods.get("dmarc", [])[:1]:
        note = _POLICY_NOTE.search(one.comments)  # where OpenDMARC and Rspamd put it
        policy = one.properties.get("policy.dmarc", note[1].lower() if note else "")
        found["dmarc"] = one.result
        found["dmarc_policy"] = policy if policy in _POLICIES else ""
        found["from_domain"] = _domain(one.properties.get("header.from", ""))
    for one in methods.get("arc", [])[:1]:
        found["arc"] = one.result
        found["arc_dmarc_pass"] = one.result == one.properties.get("policy.author") == "pass"
    return Evidence(**found)


def _signature(one: _Result) -> Signature:
    signer = one.properties.get("header.d") or one.properties.get("header.i", "")
    return Signature(one.result, _domain(signer), _domain(one.properties.get("header.s", "")))
