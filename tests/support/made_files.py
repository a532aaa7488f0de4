"""Files to attach, and mail that carries them."""

import base64
import io
import struct
import tarfile
import zipfile
import zlib

from tests.support.made_mail import message


def carrying(name, data, kind="application/octet-stream", text="Please see the attached."):
    body = (
        f'--b\n\n{text}\n--b\nContent-Type: {kind}; name="{name}"\n'
        f"Content-Transfer-Encoding: base64\n\n{base64.encodebytes(data).decode()}--b--\n"
    )
    return message(body, kind="multipart/mixed; boundary=b")


def carrying_all(files, encoding="base64", encode=base64.encodebytes):
    parts = (
        f'--b\nContent-Type: a/b; name="{name}"\nContent-Transfer-Encoding: {encoding}\n\n'.encode()
        + encode(data)
        + b"\n"
        for name, data in files.items()
    )
    return message("", kind="multipart/mixed; boundary=b") + b"".join(parts) + b"--b--\n"


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def tar_of(files, compression="", form=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}", format=form) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def rar_of(*names, flags=0, comment=False, archive_flags=0):
    def block(code, flags, body):
        rest = struct.pack("<BHH", code, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(rest) & 0xFFFF) + rest

    def entry(code, name, flags, method):
        fields = struct.pack("<IIBIIBBHI", 1, 1, 2, 0, 0, 29, method, len(name), 32)
        return block(code, 0x8000 | flags, fields + name.encode()) + b"x"

    start = b"Rar!\x1a\x07\0" + block(0x73, archive_flags, bytes(6))
    entries = b"".join(entry(0x74, name, flags, 0x30) for name in names)
    return start + entry(0x7A, "CMT", 0, 0x33) * comment + entries


def winmail_of(name, data):
    attributes = ((0x18010, name.encode() + b"\0"), (0x6800F, data))
    return b"x\x9f>\x22\1\0" + b"".join(
        struct.pack("<BII", 2, code, len(value)) + value + struct.pack("<H", sum(value) & 0xFFFF)
        for code, value in attributes
    )


def ole_of(stream):
    """The mark of an old Office file, and far behind it one name of its directory."""
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(51200, b"\0") + stream.encode("utf-16-le")


def zipped(*names, data=b"nothing", encrypted=False):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(name, data)
            archive.getinfo(name).flag_bits |= encrypted
    return file.getvalue()


def qr_code(text, kind="PNG", mode="L"):
    import zxingcpp
    from PIL import Image, ImageOps

    code = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode)
    image = Image.fromarray(zxingcpp.write_barcode_to_image(code, scale=5))
    if mode == "RGBA":  # black all over, and transparent between the squares
        image = Image.merge(mode, [*Image.new("RGB", image.size).split(), ImageOps.invert(image)])
    return saved(image, kind)


def saved(image, kind="PNG"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def pdf(text="", link="", drawing=b""):
    """One page. It has no table of offsets, which readers rebuild."""
    stream = zlib.compress(b"BT /F 9 Tf 20 700 Td (%s) Tj ET\n%s" % (text.encode(), drawing))
    note = b"<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI(%s)>>>>" % link.encode()
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Annots[%s]"
        b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>"
        % (note if link else b""),
        b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF\n"
