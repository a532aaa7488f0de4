"""The verdict as header fields, and their place in a message.

`tag` puts our fields on top and removes the verdicts that came with the message. Every other
byte stays, but for a subject tag that the admin asked for, and tagging twice gives the same
result as tagging once. In shadow mode only X-Mailsift-* fields are written or removed.
"""

import re
from functools import lru_cache
from itertools import islice

from ..config.settings import Actions
from .authresults import may_claim
from .stored_evidence import evidence_fields
from .subject_tag import TAG_FIELD, tagged_subject
from .values import Verdict
from .verdict_headers import SHADOW_PREFIX, is_shadow_header, is_verdict_header

MAX_STARS = 50
MAX_REASONS = 5
LONG_HEAD = 32 * 1024
_SEARCHED_FOR_SEALS = 256 * 1024
ONLY_TAG = Actions()

# What must stay first in a file: a byte order mark and an mbox separator ("From :" is a field).
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:)[^\n]*\n)?")
_BLANK_LINE = re.compile(rb"\n\r?\n")
# Space before the colon is obsolete, but readers accept it (RFC 5322, section 4.5).
_FIELD_NAME = re.compile(rb"[!-9;-~]++[ \t]*+:")
_LATER_FIELD_NAME = re.compile(rb"\n" + _FIELD_NAME.pattern)
# What may stand between a name and its colon. Dovecot reads a name only as far as a NUL.
AFTER_NAME = rb"[ \t\r]*+(?:\0[^:\n]*+)?"
_SUSPECT = re.compile(rb"\n(x-[!-9;-~]*+|authentication-results)%s:" % AFTER_NAME, re.IGNORECASE)
_SUBJECT = re.compile(rb"^subject[ \t]*:", re.IGNORECASE | re.MULTILINE)
_SEAL = re.compile(rb"^X-(?:Spam|Mailsift)-Seal:", re.MULTILINE)
_FIELD_END = re.compile(rb"\n(?![ \t])|\Z")
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z0-9_.-]")


def shown_scores(verdict: Verdict) -> tuple[float, float]:
    """Score and threshold to one decimal, such that comparing the two gives the verdict."""
    score, threshold = round(verdict.score, 1), round(verdict.threshold, 1)
    score = max(score, threshold) if verdict.spam else min(score, round(threshold - 0.1, 1))
    return score + 0.0, threshold + 0.0  # the sum turns -0.0 into 0.0


def subject_tag(verdict: Verdict, actions: Actions) -> str:
    """What goes in front of this message's subject, or nothing."""
    final = not verdict.seal  # or the user's own verdict is yet to come
    return actions.subject_tag.strip() if verdict.spam and final and not actions.shadow else ""


def seals_in(raw: bytes) -> list[bytes]:
    """The values of the first few fields that claim to be the milter's seal."""
    fields = _SEAL.finditer(raw, 0, min(end_of_head(raw, 0), _SEARCHED_FOR_SEALS))
    return [raw[each.end() : _end_of(_FIELD_END, raw, each.end())] for each in islice(fields, 4)]


def verdict_fields(
    verdict: Verdict, actions: Actions = ONLY_TAG, has_subject: bool = True
) -> list[tuple[str, str]]:
    """The (name, value) pairs to add, top first. Values are ASCII, and fold with LF and a tab."""
    fields = _usual_fields(verdict)
    if actions.shadow:
        return [
            (SHADOW_PREFIX + name.rpartition("-")[2], value)
            for name, value in fields
            if name.startswith("X-Spam")
        ]
    if mark := subject_tag(verdict, actions):
        fields.append((TAG_FIELD, mark))
        if not has_subject:
            fields.append(("Subject", mark))
    return fields


def _usual_fields(verdict: Verdict) -> list[tuple[str, str]]:
    if verdict.unscanned:
        return [("X-Spam-Status", f"No, unscanned={_symbol(verdict.unscanned)}")]
    score, threshold = shown_scores(verdict)
    answer = "Yes" if verdict.spam else "No"
    fields = [("X-Spam-Flag", "YES"), ("X-Spam", "Yes")] if verdict.spam else []
    fields += [("X-Spam-Banned", "YES")] * verdict.banned
    fields += [
        ("X-Spam-Status", f"{answer}, score={score:.1f} required={threshold:.1f}"),
        ("X-Spam-Score", f"{score:.1f}"),
        ("X-Spam-Level", "*" * int(max(0, min(score, MAX_STARS)))),
    ]
    # Reasons have their own field, because careless rules look for "yes" anywhere in the status.
    if top := verdict.reasons[:MAX_REASONS]:
        reasons = [f"{_symbol(r.name)}={r.points:z.1f}" for r in top]
        fields.append(("X-Spam-Reasons", ", ".join(reasons)))
    if verdict.evidence is not None:
        fields += evidence_fields(verdict.own_id, verdict.evidence)
    if verdict.seal:
        fields.append(("X-Spam-Seal", verdict.seal))
    return fields


def must_go(name: bytes, value: bytes, verdict: Verdict, actions: Actions = ONLY_TAG) -> bool:
    """Whether an incoming field is a verdict, or results that claim to be ours (RFC 8601, 5)."""
    if actions.shadow:
        return is_shadow_header(name)
    if name.lower() == b"authentication-results":
        return bool(verdict.own_id) and may_claim(value, verdict.own_id)
    return is_verdict_header(name)


def tag(
    raw: bytes, verdict: Verdict, default_newline: bytes = b"\n", actions: Actions = ONLY_TAG
) -> bytes:
    """The message with this verdict and no other. Our lines end as its first line does."""
    return b"".join(tagged_parts(raw, verdict, default_newline, actions))


def has_long_head(raw: bytes) -> bool:
    """Whether tagging may take long enough to hold up other mail."""
    return len(raw) > LONG_HEAD and not _BLANK_LINE.search(raw, 0, LONG_HEAD)


def tagged_parts(
    raw: bytes, verdict: Verdict, default_newline: bytes, actions: Actions
) -> tuple[bytes, memoryview]:
    """`tag` without a copy of the body: whole lines of head, then the rest from the blank line."""
    start = _end_of(_PREAMBLE, raw)
    end = end_of_head(raw, start)
    newline = _first_newline(raw, start) or _first_newline(raw, 0) or default_newline
    head = _without_verdicts(raw[start:end], verdict, actions)
    mark = subject_tag(verdict, actions)
    if subject := _SUBJECT.search(head) if mark else None:
        first, last = subject.end(), _end_of(_FIELD_END, head, subject.end())
        head = head[:first] + tagged_subject(head[first:last], mark) + head[last:]
    lines = map(": ".join, verdict_fields(verdict, actions, subject is not None))
    ours = ("\n".join(lines) + "\n").encode().replace(b"\n", newline)
    stray = 0
    if head and not (_FIELD_NAME.match(head) or _LATER_FIELD_NAME.search(head)):
        ours += newline  # there is no header block, and the text must stay the body
    elif head.startswith((b" ", b"\t")):
        stray = _end_of(_FIELD_END, head)  # below our fields, these lines would continue the last
    return b"".join((raw[:start], head[:stray], ours, head[stray:])), memoryview(raw)[end:]


@lru_cache(maxsize=512)
def _symbol(text: str) -> str:
    return _NOT_A_SYMBOL.sub("_", text[:64])


def _end_of(pattern: re.Pattern[bytes], text: bytes, start: int = 0) -> int:
    match = pattern.search(text, start)
    return match.end() if match else len(text)


def end_of_head(raw: bytes, start: int) -> int:
    """Where the first blank line begins. Dovecot reads fields up to there, past malformed ones."""
    if raw.startswith((b"\n", b"\r\n"), start):
        return start
    blank = _BLANK_LINE.search(raw, start)
    return blank.start() + 1 if blank else len(raw)


def _first_newline(raw: bytes, start: int) -> bytes | None:
    end = raw.find(b"\n", start)
    if end < 0:
        return None
    return b"\r\n" if raw.endswith(b"\r", start, end) else b"\n"


def _without_verdicts(head: bytes, verdict: Verdict, actions: Actions) -> bytes:
    kept = []
    position = 0
    # With a newline in front, a match starts at the offset that its field has in `head`.
    for field in _SUSPECT.finditer(b"\n" + head):
        end = _end_of(_FIELD_END, head, field.start())
        if must_go(field[1], head[field.end() - 1 : end], verdict, actions):
            kept.append(head[position : field.start()])
            position = end
    kept.append(head[position:])
    return b"".join(kept)
