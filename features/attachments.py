"""The parts of a message: their types and encodings, and the names of attachments."""

from ..mail.content import Content
from ..mail.mime import Message
from .body import split_words
from .groups import Sample
from .markup import FEW_WORDS
from .routing import MASK_DIGITS

_KINDS = {
    extension: signal
    for signal, extensions in (
        (
            "ATTACHED_PROGRAM",
            "bat cmd cpl docm exe hta img iso jse lnk msi pif scr vbe vbs wsf xlsm",
        ),
        ("ATTACHED_PAGE", "htm html shtml svg xhtml"),
        ("ATTACHED_ARCHIVE", "7z ace arj cab rar zip"),
    )
    for extension in extensions.split()
}
_HARMLESS = ("doc", "docx", "gif", "jpg", "pdf", "png", "txt", "xls", "xlsx")


def add_attachments(sample: Sample, message: Message, content: Content) -> None:
    tokens = [f"words{len(content.text).bit_length()}"]
    for part in message.parts:
        kind = part.kind[:60]
        tokens += (kind, f"{kind};{part.encoding[:20]}", f"charset={part.charset[:20]}")
        tokens += (f"{kind}>{child.kind[:60]}" for child in part.children)
    for part in content.attachments:
        name = part.filename[-200:].lower()
        *stems, extension = (piece.strip() for piece in name.split("."))
        tokens.append(f"file.{extension[:10]}" if stems else "file")
        words = split_words(" ".join(stems))[:5]
        tokens += (f"name:{word.translate(MASK_DIGITS).decode()}" for word in words)
        if signal := _KINDS.get(extension) if stems else None:
            sample.signals[signal] = part.filename
        posing = signal == "ATTACHED_PROGRAM" and len(stems) > 1 and stems[-1] in _HARMLESS
        if posing or "\u202e" in name:  # right-to-left override
            sample.signals["ATTACHMENT_DISGUISED"] = part.filename
    if content.attachments and len(content.text) < FEW_WORDS:
        sample.signals["ATTACHMENT_ONLY"] = ""
    sample.add_tokens("STRUCTURE", tokens)
