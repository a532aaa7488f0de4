"""From the bytes of mail to text: charsets, transfer encodings, encoded words and parameters.

Nothing here raises on bad input. What cannot be decoded becomes U+FFFD or is passed over.
Header values arrive as Latin-1 strings, which hold the raw bytes one for one.
"""

import binascii
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import webencodings

# The WHATWG labels name the supersets that senders mean. These are the ones that only mail uses.
_MAIL_CODECS = {
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "utf-16": "utf-16",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "ibm850": "cp850",
    "cp850": "cp850",
    "cp932": "cp932",
    "cp936": "gb18030",
    "cp949": "cp949",
}
_SUPERSETS = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
_SAYS_NOTHING = ("us-ascii", "ascii", "ansi_x3.4-1968", "x-user-defined")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")

_ENCODED_WORD = re.compile(r"=\?([^?\s]{1,60})\?([bBqQ])\?([^?]*)\?=")
_PARAMETER = re.compile(r'(?<![^\s;"])([^\s=;"]+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"?|([^;]*))', re.S)
_EXTENDED_NAME = re.compile(r"([^*]+)(?:\*(\d{1,3}))?(\*?)")
_PADDED_BREAK = re.compile(rb"= (?=\r?\n)")
_OVERRIDDEN = re.compile("\u202e([^\u202c\n]*+)\u202c?")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")  # Hebrew, Arabic and their neighbours
_NOT_BASE64 = bytes(b for b in range(256) if not (bytes([b]).isalnum() or b in b"+/="))


@lru_cache(256)
def _codec(label: str) -> str | None:
    label = label.strip().lower()
    if label in _MAIL_CODECS:
        return _MAIL_CODECS[label]
    known = webencodings.lookup(label) if label.isascii() and label not in _SAYS_NOTHING else None
    if known is None or known.name == "replacement":
        return None
    name: str = known.codec_info.name
    return _SUPERSETS.get(name, name)


def _utf16(data: bytes, named: str | None) -> str | None:
    """The byte order, from the mark or else from the side on which the zero bytes fall."""
    if data.startswith(_UTF16_MARKS):
        return "utf-16"
    high, low = data[::2].count(0), data[1::2].count(0)
    if not any(map(data.__contains__, (b"\0 ", b" \0"))) and max(high, low) < len(data) / 4:
        return named  # no spaces and few Latin letters, so nothing to go by
    return "utf-16-be" if high > low else "utf-16-le"


def encode_text(text: str, charset: str) -> bytes:
    """The bytes that `decode_text` would read as this text. UTF-8, if the charset has none."""
    codec = _codec(charset[:60])
    if codec and not text.isascii() and not codec.startswith("utf-16"):
        with suppress(UnicodeEncodeError):
            return text.encode(codec)
    return text.encode(errors="replace")


def decode_text(data: bytes, charset: str) -> str:
    """Text in the named charset. With no usable name it is UTF-8, or else Windows-1252."""
    codec = _codec(charset[:60])
    if (codec or "").startswith("utf-16") or (codec is None and data.startswith(_UTF16_MARKS)):
        codec = _utf16(data, codec)
    elif b"\0" in data and data.count(0) > len(data) / 8:
        data = data.replace(b"\0", b"")  # readers pass over them, and so show unlabelled UTF-16
    if codec is None:
        try:
            return data.decode()
        except UnicodeDecodeError:
            codec = "cp1252"
    elif codec == "iso2022_jp_ext" and not data.isascii():
        codec = "cp932"  # a 7-bit charset with 8-bit bytes: Shift-JIS under the wrong label
    text = data.decode(codec, "replace")
    # UTF-7 alone can spell half a surrogate pair, which no later step could encode.
    return text.encode(errors="replace").decode() if codec == "utf-7" else text


def as_displayed(text: str) -> str:
    """With the letters that a right-to-left override turns round in the order that they show."""
    if "\u202e" not in text:
        return text
    return _OVERRIDDEN.sub(
        lambda run: run[1] if _RIGHT_TO_LEFT.search(run[1]) else run[1][::-1], text
    )


def decode_base64(data: bytes) -> bytes:
    """Base64 as mail readers take it: stray bytes, missing padding and joined pieces pass."""
    pieces = data.translate(None, _NOT_BASE64).split(b"=")
    return b"".join(
        binascii.a2b_base64((piece[:-1] if len(piece) % 4 == 1 else piece) + b"==")
        for piece in pieces
        if piece
    )


def decode_transfer(data: bytes, encoding: str) -> bytes:
    if encoding.startswith("base64"):
        return decode_base64(data)
    if encoding.startswith("quoted"):
        return binascii.a2b_qp(_PADDED_BREAK.sub(b"=", data))
    return data


def decode_header(value: str, charset: str = "") -> str:
    """A header's text (RFC 2047). `charset` is for raw 8-bit bytes that are not UTF-8."""
    if not value.isascii():
        raw = value.encode("latin-1")
        value = raw.decode(errors="replace")
        if "\ufffd" in value:
            value = decode_text(raw, charset)
    if "=?" not in value:
        return value
    # Neighbours in one charset are joined as bytes: senders split characters between words.
    runs: list[tuple[str, list[bytes]]] = []
    pieces = _ENCODED_WORD.split(value)
    for at in range(0, len(pieces) - 1, 4):
        before, label, encoding, text = pieces[at : at + 4]
        if before.strip() or (before and not at):
            runs.append(("utf-8", [before.encode()]))
        data = text.encode()
        data = decode_base64(data) if encoding in "bB" else binascii.a2b_qp(data, header=True)
        label = label.partition("*")[0].lower()
        if not runs or runs[-1][0] != label:
            runs.append((label, []))
        runs[-1][1].append(data)
    return "".join(decode_text(b"".join(data), label) for label, data in runs) + pieces[-1]


@lru_cache(128)
def parse_parameters(value: str) -> tuple[str, Mapping[str, str]]:
    """A Content-Type or Content-Disposition as its lower-case token and parameters (RFC 2231)."""
    if "=" not in value and " " not in value:
        return value.rstrip(";").lower(), {}
    token = value.replace(";", " ", 1).replace("(", " ", 1).split(None, 1)
    parameters: dict[str, str] = {}
    extended: dict[str, dict[int, str]] = {}
    for name, quoted, bare in _PARAMETER.findall(value):
        text = quoted.replace('\\"', '"') or bare.strip()
        if "*" in name and (match := _EXTENDED_NAME.fullmatch(name.lower())):
            text = text if match[3] else text.replace("%", "%25")
            extended.setdefault(match[1], {})[int(match[2] or 0)] = text
        else:
            parameters.setdefault(name.lower(), text)
    for name, sections in extended.items():
        joined = "".join(sections[number] for number in sorted(sections))
        label, text = joined.split("'", 2)[::2] if joined.count("'") >= 2 else ("", joined)
        data = unquote_to_bytes(text.encode("latin-1"))
        parameters[name] = decode_text(data, label).encode().decode("latin-1")
    return token[0].lower() if token else "", parameters
