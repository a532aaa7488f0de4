"""Answers in Rspamd's protocol: an action, the score, and the edits that `tag` would make.

The client carries them out, as far as it is able to. Text from the message reaches a reply only as
the name of a field to remove or as the tagged subject, and neither can start a new line there.
"""

from email.header import Header
from http import HTTPStatus
from typing import Any

import h11
import msgspec

from ...config.settings import Actions
from ...mail.decoding import decode_header
from ...mail.raw_fields import raw_fields
from ...mail.subject_tag import tagged_subject
from ...mail.tagging import must_go, shown_scores, subject_tag, verdict_fields
from ...mail.values import Verdict
from .requests import RequestError, RequestReader

Result = dict[str, Any]


def result(verdict: Verdict, action: str = "no action", smtp_reply: bytes = b"") -> Result:
    """An answer that edits nothing."""
    score, threshold = shown_scores(verdict)  # Exim compares the two for itself
    symbols: dict[str, Result] = {}
    for reason in verdict.reasons:
        symbol = symbols.setdefault(reason.name, {"name": reason.name, "score": 0.0})
        symbol["score"] = symbol["metric_score"] = round(symbol["score"] + reason.points, 2)
    return {
        "is_skipped": verdict.unscanned is not None,
        "score": score,
        "required_score": threshold,
        "action": action,
        "symbols": symbols,
        # The client puts its own codes in front.
        "messages": {"smtp_message": smtp_reply.split(b" ", 2)[2].decode()} if smtp_reply else {},
    }


def signed(answer: Result, signatures: list[bytes], haraka: bool = False) -> Result:
    """The answer with these signatures. As from Rspamd, a single one comes without a list."""
    values = [each.decode().lstrip() for each in signatures]
    if haraka and len(values) > 1:  # a list as dkim-signature ends its process
        answer.setdefault("milter", {"add_headers": {}})["add_headers"]["DKIM-Signature"] = values
    elif values:
        answer["dkim-signature"] = values if len(values) > 1 else values[0]
    return answer


def delivery(message: bytes, verdict: Verdict, actions: Actions) -> Result:
    """The answer for a message that goes on."""
    fields = raw_fields(message)
    subjects = [field for field in fields if field[0].rstrip().lower() == b"subject"]
    doomed = [name for name, value in fields if must_go(_bare(name), value, verdict, actions)]
    added = dict(verdict_fields(verdict, actions, bool(subjects)))
    answer = result(verdict, "add header" if verdict.spam and not actions.shadow else "no action")
    if mark := subject_tag(verdict, actions):
        if subjects:
            # OpenSMTPD's filter would replace only the first line of a folded subject.
            doomed += [name for name, _ in subjects]
            added["Subject"] = _as_text(tagged_subject(subjects[0][1], mark))
        answer |= {"action": "rewrite subject", "subject": added["Subject"].replace("\n", "")}
    # Clients remove by name, whatever the number, and OpenSMTPD's filter by exact spelling.
    removed = {each.decode(errors="replace"): 0 for name in doomed for each in (_bare(name), name)}
    return answer | {"milter": {"add_headers": added, "remove_headers": removed}}


def _bare(name: bytes) -> bytes:
    return name.partition(b"\0")[0].rstrip()


def _as_text(value: bytes) -> str:
    value = value.replace(b"\r", b"").strip()
    try:
        return value.decode()
    except UnicodeDecodeError:  # JSON cannot carry these bytes
        text = decode_header(value.decode("latin-1"))
        return Header(" ".join(text.split()), "utf-8").encode()


def reply(reader: RequestReader, answer: Result | bytes, close: bool) -> bytes:
    if reader.legacy and isinstance(answer, dict):
        return _for_exim(answer)
    return _response(reader.http, HTTPStatus.OK, "OK", answer, close)


def error_reply(reader: RequestReader, error: RequestError, defer: bool) -> bytes:
    """OpenSMTPD's filter ignores the status, and would pass the mail unless told to `defer`."""
    if reader.legacy:
        return f"RSPAMD/1.3 {error.status.value} {error}\r\n".encode()
    answer = {"error": str(error)} | ({"action": "soft reject"} if defer else {})
    # rspamc shows the reason phrase.
    return _response(reader.http, error.status, str(error), answer, close=True)


def _response(
    http: h11.Connection, status: HTTPStatus, reason: str, answer: Result | bytes, close: bool
) -> bytes:
    media_type = "text/plain" if isinstance(answer, bytes) else "application/json"
    body = answer if isinstance(answer, bytes) else msgspec.json.encode(answer)
    headers = [("Content-Type", media_type), ("Content-Length", str(len(body)))]
    if close:
        headers.append(("Connection", "close"))
    head = http.send(h11.Response(status_code=status.value, reason=reason, headers=headers))
    try:
        return head + http.send(h11.Data(body)) + http.send(h11.EndOfMessage())
    except h11.LocalProtocolError:  # the method was HEAD, whose answer has no body
        return head


def _for_exim(answer: Result) -> bytes:
    """Exim takes $spam_action from the line after the metric, and $spam_report from there on."""
    score, threshold = answer["score"], answer["required_score"]
    lines = [
        "RSPAMD/1.3 0 EX_OK",
        f"Metric: default; {score >= threshold}; {score:.2f} / {threshold:.2f} / 0.0",
        f"Action: {answer['action']}",
        *(f"Symbol: {name}({each['score']:.2f})" for name, each in answer["symbols"].items()),
        *(f"Message: {text}" for text in answer["messages"].values()),
    ]
    return "".join(f"{line}\r\n" for line in lines).encode()
