"""The program that opens PDFs and images. Only it imports the libraries that parse them.

Its standard input is a socket. A request is the first letter of a kind of file, with a connection.
On that comes a line with the seconds allowed, and then the file; lines of JSON go back. Each file
is read in a process of its own, which the kernel ends at a cap on CPU time, memory or time on the
clock. So the reader itself never holds mail. It ends when all who could ask it have gone.
It imports nothing of mailsift, to start quickly, and runs no script and follows no link.
"""

import io
import json
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

CPU_TIME = 1.0  # seconds for each file
MEMORY = 512 * 1024 * 1024
MAX_PAGES = 3
MAX_TEXT = 20_000  # characters
MAX_LINKS = 50
MAX_LINK_LENGTH = 500
MAX_PIXELS = 25_000_000
_SIDE = 1600  # pixels on the longer side of what is searched; an image is shrunk by a whole factor

Found = dict[str, Any]


def _codes(image: Any) -> list[str]:
    import zxingcpp

    codes = zxingcpp.read_barcodes(image, formats=zxingcpp.barcode_formats_from_str("QRCode"))
    return [code.text[:MAX_LINK_LENGTH] for code in codes[:MAX_LINKS]]


def _image(data: bytes) -> Iterator[Found]:
    from PIL import Image

    image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "BMP", "WEBP"))
    shrink = max(1, max(image.size) // _SIDE)
    image.draft("L", (image.width // shrink or 1, image.height // shrink or 1))
    if image.width * image.height > MAX_PIXELS:
        return
    shown = image.convert("LA" if image.has_transparency_data else "L")
    if shown.mode == "LA":  # what is transparent shows the page behind it
        paper = Image.new("L", shown.size, "white")
        paper.paste(shown, mask=shown)
        shown = paper
    yield {"codes": _codes(shown.reduce(max(1, max(shown.size) // _SIDE)))}


def _links(document: Any, page: Any) -> Iterator[str]:
    import ctypes

    from pypdfium2 import raw

    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, position, link):
        action = raw.FPDFLink_GetAction(link)
        if size := raw.FPDFAction_GetURIPath(document, action, None, 0):
            target = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(document, action, target, size)
            yield target.value[:MAX_LINK_LENGTH].decode(errors="replace")


def _pdf(data: bytes) -> Iterator[Found]:
    """The text comes first, so that it is kept if drawing the page runs into a cap."""
    import pypdfium2

    document = pypdfium2.PdfDocument(data)
    pages = [document[number] for number in range(min(len(document), MAX_PAGES))]
    text = "\n".join(page.get_textpage().get_text_bounded() for page in pages)
    links = (link for page in pages for link in _links(document, page))
    yield {"text": text[:MAX_TEXT].replace("\r\n", "\n"), "links": list(islice(links, MAX_LINKS))}
    drawn = pages[0].render(scale=_SIDE / max(pages[0].get_size()), grayscale=True)
    pixels = memoryview(drawn.buffer).cast("B").cast("B", (drawn.height, drawn.stride))
    yield {"codes": _codes(pixels)}


_READERS: dict[bytes, tuple[Callable[[bytes], Iterator[Found]], list[str]]] = {
    b"p": (_pdf, ["pypdfium2"]),
    b"i": (
        _image,
        [f"PIL.{name}ImagePlugin" for name in ("Png", "Jpeg", "Gif", "Bmp", "WebP", "Ppm")],
    ),
}


def _answer(read: Callable[[bytes], Iterator[Found]], connection: int) -> None:
    for standard in range(3):  # in place of the socket on which other people's files come
        os.dup2(connection, standard)
    if seconds := sys.stdin.buffer.readline():
        data = sys.stdin.buffer.read()
        signal.setitimer(signal.ITIMER_REAL, float(seconds))
        signal.setitimer(signal.ITIMER_PROF, CPU_TIME)
        for found in read(data):
            print("\n" + json.dumps(found), flush=True)


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGCHLD, _reap)
    requests = socket.socket(fileno=0)
    while True:
        kind, connections, _, _ = socket.recv_fds(requests, 1, 1)
        if not connections:
            return
        read, libraries = _READERS[kind]
        for name in (*libraries, "zxingcpp"):
            __import__(name)  # once for all files, and so that a broken install is an error
        if not os.fork():
            with suppress(BaseException):  # a file that cannot be read has nothing to say
                _answer(read, connections[0])
            os._exit(0)
        os.close(connections[0])


if __name__ == "__main__":
    main()
