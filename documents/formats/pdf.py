"""The text and links of a PDF's first pages, and the QR codes on the very first.

Drawing and searching cost more than all the rest, so of a page of text only the graphics are drawn.
"""

import ctypes
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pypdfium2 import PdfDocument, PdfPage, raw

from .found import MAX_TEXT, Found, few
from .images import codes_in

MAX_PAGES = 3
_SIDE = 1600  # pixels on the longer side of the page as drawn
_PLENTY_OF_TEXT = 200  # characters; with fewer, the whole page is drawn
_BLOCKS = re.compile("[\u2580-\u259f\u25a0\u2b1b]")  # a code can be typed with these
_MANY_SHAPES = 200  # so many rules could make a code between them
_ROUNDED_BOX = 17  # segments
_PATTERN = [0xBF] * 3  # the colour that PDFium gives for a fill that may be a picture
_QUIET_ZONE = 24  # points
_SAMPLE = b"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Count 1/Kids[3 0 R]>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 30]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
4 0 obj<</Length 21>>stream
BT /F 9 Tf (Hi) Tj ET
endstream endobj
trailer<</Root 1 0 R>>
"""

_Box = tuple[float, float, float, float]  # left, bottom, right and top, in points


def _links(document: PdfDocument, page: PdfPage) -> Iterator[str]:
    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, position, link):
        action = raw.FPDFLink_GetAction(link)
        if size := raw.FPDFAction_GetURIPath(document, action, None, 0):
            target = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(document, action, target, size)
            yield target.value.decode(errors="replace")


def _is_layout(path: Any, width: float, height: float) -> bool:
    """Whether it is a rule or a box of one colour, rather than some squares of a code."""
    short, long = sorted((width, height))
    if raw.FPDFPath_CountSegments(path) > _ROUNDED_BOX or (long < 8 * short and short < 50):
        return False
    colour = [ctypes.c_uint() for _ in "RGBA"]
    filled = raw.FPDFPageObj_GetFillColor(path, *colour)
    return bool(filled) and [each.value for each in colour[:3]] != _PATTERN


def _graphics(page: PdfPage) -> Iterator[_Box]:
    """Where the page has something that may be part of a code."""
    handle, bounds, seen = page.raw, [ctypes.c_float() for _ in range(4)], 0
    for number in range(raw.FPDFPage_CountObjects(handle)):
        each = raw.FPDFPage_GetObject(handle, number)
        if (kind := raw.FPDFPageObj_GetType(each)) == raw.FPDF_PAGEOBJ_TEXT:
            continue
        if (seen := seen + 1) > _MANY_SHAPES or not raw.FPDFPageObj_GetBounds(each, *bounds):
            yield page.get_bbox()
            return
        left, bottom, right, top = (bound.value for bound in bounds)
        if kind != raw.FPDF_PAGEOBJ_PATH or not _is_layout(each, right - left, top - bottom):
            yield left, bottom, right, top


def _blank_margins(page: PdfPage, text: str, links: int) -> _Box | None:
    """How much of each side need not be drawn, or None if nothing need be."""
    stamped = raw.FPDFPage_GetAnnotCount(page) > links
    if len(text) < _PLENTY_OF_TEXT or _BLOCKS.search(text) or stamped or page.get_rotation():
        return 0, 0, 0, 0
    if not (boxes := list(_graphics(page))):
        return None
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    left, bottom, right, top = page.get_bbox()
    gaps = min(lefts) - left, min(bottoms) - bottom, right - max(rights), top - max(tops)
    a, b, c, d = (max(0, gap - _QUIET_ZONE) for gap in gaps)
    return (a, b, c, d) if a + c < right - left - 1 and b + d < top - bottom - 1 else None


def _drawn(page: PdfPage, margins: _Box) -> memoryview:
    drawn = page.render(scale=_SIDE / max(page.get_size()), crop=margins, grayscale=True)
    return memoryview(drawn.buffer).cast("B").cast("B", (drawn.height, drawn.stride))


def read(data: bytes) -> Iterator[Found]:
    """The text comes first, so that it is kept if drawing the page runs into a cap."""
    with PdfDocument(data) as document:
        pages = [document[number] for number in range(min(len(document), MAX_PAGES))]
        texts = [page.get_textpage().get_text_bounded() for page in pages]
        links = [few(_links(document, page)) for page in pages]
        text = "\n".join(texts)[:MAX_TEXT].replace("\r\n", "\n")
        yield {"text": text, "links": few(chain(*links))}
        if margins := _blank_margins(pages[0], texts[0], len(links[0])):
            yield codes_in(_drawn(pages[0], margins))


def warm_up() -> None:
    """List the machine's fonts now, which each child would do at first use."""
    next(read(_SAMPLE))
