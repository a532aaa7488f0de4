"""The parts of a message: their types, encodings and file names."""

from ..mail.reading import Reading
from ..mail.views import View
from .body import split_words
from .groups import Sample
from .markup import FEW_WORDS
from .routing import MASK_DIGITS


def add_structure(sample: Sample, reading: Reading) -> None:
    tokens: list[str] = []
    for part in reading.message.parts:
        name = part.media_type[:60]
        tokens += (name, f"{name};{part.encoding[:20]}", f"charset={part.charset[:20]}")
        for child in part.children:
            tokens.append(f"{name}>{child.media_type[:60]}")
    for part in reading.attachments:
        *stems, extension = (piece.strip() for piece in part.filename[-200:].lower().split("."))
        tokens.append(f"file.{extension[:10]}" if stems else "file")
        words = split_words(" ".join(stems))[:5]
        tokens += (f"name:{word.translate(MASK_DIGITS).decode()}" for word in words)
    sample.add_tokens("STRUCTURE", tokens)
    for view in reading.views:
        if view.scripted and len(view.text) < FEW_WORDS:
            sample.signals["ATTACHED_SCRIPT_PAGE"] = ""


def add_length(sample: Sample, reading: Reading, view: View) -> None:
    sample.add_tokens("STRUCTURE", [f"words{len(view.text).bit_length()}"])
    if reading.attachments and len(view.text) < FEW_WORDS:
        sample.signals["ATTACHMENT_ONLY"] = ""
