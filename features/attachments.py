"""The parts of a message: their types and encodings, and what its files are and pose as."""

from ..mail.attached import attached_files
from ..mail.content import Content
from ..mail.mime import Message
from .body import split_words
from .files import file_signals
from .groups import Sample
from .markup import FEW_WORDS
from .routing import MASK_DIGITS


def add_files(sample: Sample, message: Message) -> dict[str, str]:
    """Returns the signals that take no part in pairs, for the caller to raise after those."""
    found = file_signals(message.once("files", lambda: attached_files(message)))
    for name in [name for name in found if name.startswith("ATTACH")]:
        sample.signals[name] = found.pop(name)
    return found


def add_attachments(sample: Sample, message: Message, content: Content) -> None:
    tokens = [f"words{len(content.text).bit_length()}"]
    for part in message.parts:
        kind = part.kind[:60]
        tokens += (kind, f"{kind};{part.encoding[:20]}", f"charset={part.charset[:20]}")
        tokens += (f"{kind}>{child.kind[:60]}" for child in part.children)
    for part in content.attachments:
        *stems, extension = (piece.strip() for piece in part.filename[-200:].lower().split("."))
        tokens.append(f"file.{extension[:10]}" if stems else "file")
        words = split_words(" ".join(stems))[:5]
        tokens += (f"name:{word.translate(MASK_DIGITS).decode()}" for word in words)
    if content.attachments and len(content.text) < FEW_WORDS:
        sample.signals["ATTACHMENT_ONLY"] = ""
    sample.add_tokens("STRUCTURE", tokens)
