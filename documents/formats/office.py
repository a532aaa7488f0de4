"""The text, links and QR codes of Word, Excel, PowerPoint, OpenDocument and RTF files."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from . import images
from .found import MAX_TEXT, Found, few

if TYPE_CHECKING:
    from anydoc import Block, Inline

MAX_IMAGES = 5


def warm_up() -> None:
    """The library weighs several MB, so it is loaded only once such a file has come."""
    importlib.import_module("anydoc")


def _inline_text(inlines: "Iterable[Inline]", links: list[str]) -> Iterator[str]:
    for inline in inlines:
        if inline.target and inline.target.kind == "external":
            links.append(inline.target.value)
        yield "\n" if inline.kind == "line_break" else inline.text or ""
        yield from _inline_text(inline.content or (), links)


def _lines(blocks: "Iterable[Block]", links: list[str]) -> Iterator[str]:
    for block in blocks:
        yield block.text or "".join(_inline_text(block.content or (), links))
        yield from _lines(block.blocks or (), links)
        for item in block.list.items if block.list else ():
            yield from _lines(item.blocks, links)
        for row in block.table.grid if block.table else ():
            cells = (each for slot in row if slot.cell for each in slot.cell.blocks)
            yield " ".join(filter(None, _lines(cells, links)))


def read(data: bytes) -> Iterator[Found]:
    from anydoc import to_document

    document = to_document(data)
    blocks = [*document.blocks, *(block for note in document.notes for block in note.blocks)]
    text, links = "", list[str]()
    for line in filter(str.strip, _lines(blocks, links)):
        text += line + "\n"
        if len(text) > MAX_TEXT:
            break
    yield {"text": text[:MAX_TEXT].rstrip(), "links": few(dict.fromkeys(links))}
    pictures = [asset for asset in document.assets if asset.media_type.startswith("image/")]
    for picture in pictures[:MAX_IMAGES]:
        with suppress(OSError, ValueError):  # such as a drawing, which Pillow does not read
            yield from images.read(picture.data)
