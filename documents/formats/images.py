"""The QR codes in an image. Whatever a mail program would show of a damaged one is searched."""

import io
import math
import re
import zlib
from collections.abc import Iterator

import zxingcpp
from PIL import Image, ImageFile

from .found import Found, few

MAX_PIXELS = 25_000_000
_SEARCHED = 1600 * 1200  # pixels; an image is shrunk by a whole factor, and never below this
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")
_QR_CODE = zxingcpp.barcode_formats_from_str("QRCode")
_JPEG_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # a marker that a length follows
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")

ImageFile.LOAD_TRUNCATED_IMAGES = True


def codes_in(pixels: Image.Image | memoryview) -> Found:
    # A QR code is found at any angle without `try_rotate`.
    codes = zxingcpp.read_barcodes(pixels, formats=_QR_CODE, try_rotate=False)
    return {"codes": few(code.text for code in codes)}


def _bare_jpeg(data: bytes) -> Iterator[bytes]:
    yield data[:2]
    at = 2
    while segment := _JPEG_SEGMENT.search(data, at):
        start, marker = segment.start(), segment[0][1]
        if marker == 0xDA:  # the first scan
            yield data[start:]
            return
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        colours = marker == 0xEE and at - start >= 16  # Adobe's segment tells how they are coded
        if marker < 0xE0 or colours:
            yield data[start:at]


def _bare_png(data: bytes) -> Iterator[bytes]:
    yield data[:8]
    at = 8
    while at + 8 < len(data) and (name := data[at + 4 : at + 8]) != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if name in _PNG_CHUNKS:
            chunk = data[at + 4 : end]
            yield (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        at = end + 4


def _bare(data: bytes) -> bytes:
    """Without metadata or wrong checksums, for which Pillow refuses what browsers show."""
    if data.startswith(b"\xff\xd8"):
        return b"".join(_bare_jpeg(data))
    return b"".join(_bare_png(data)) if data.startswith(b"\x89PNG") else data


def _shrinkage(image: Image.Image) -> int:
    return math.isqrt(image.width * image.height // _SEARCHED) or 1


def read(data: bytes) -> Iterator[Found]:
    image: Image.Image = Image.open(io.BytesIO(_bare(data)), formats=_FORMATS)
    shrink = _shrinkage(image)
    image.draft("L", (image.width // shrink or 1, image.height // shrink or 1))
    if image.width * image.height > MAX_PIXELS:
        return
    if image.has_transparency_data:  # what is transparent shows the page behind it
        shown, image = image.convert("LA"), Image.new("L", image.size, "white")
        image.paste(shown, mask=shown)
    elif image.mode != "L":
        image = image.convert("L")
    shrink = _shrinkage(image)
    yield codes_in(image.reduce(shrink) if shrink > 1 else image)


def warm_up() -> None:
    """Load now what each child would load at first use."""
    from PIL import WebPImagePlugin  # noqa: F401

    Image.preinit()
