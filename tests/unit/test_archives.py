"""The names inside a message's archives, and whether all of them were seen."""

import binascii
import bz2
import gzip
import io
import random
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest

from mailsift.mail.archives.listing import MAX_DEPTH, Contents
from mailsift.mail.attached import attached_files
from mailsift.mail.mime import Message
from tests.support.made_files import (
    carrying,
    carrying_all,
    ole_of,
    rar_of,
    tar_of,
    winmail_of,
    zip_of,
    zipped,
)
from tests.support.made_mail import message
from tests.support.needs import ROOT

NAME = "Remittance.pdf.exe"
ZIP = zip_of({NAME: b"nothing"})
NOISE = random.Random(1).randbytes(300_000)
TEXT = "Some words, so that the message has an ordinary size. " * 100


def listing(raw):
    (file,) = attached_files(Message(raw))
    return file.inside


def inside(data, name="a"):
    return listing(carrying(name, data, text=TEXT))


def seven(name):
    return (ROOT / f"tests/data/archives/{name}.7z").read_bytes()


def gzipped(name, data):
    file = io.BytesIO()
    with gzip.GzipFile(name, "w", fileobj=file) as archive:
        archive.write(data)
    return file.getvalue()


def uuencoded(data, name="a.zip"):
    lines = (binascii.b2a_uu(data[at : at + 45]) for at in range(0, len(data), 45))
    return b"begin 644 %s\n%s`\nend\n" % (name.encode(), b"".join(lines))


HOLDERS = {
    "zip": lambda name, data: zip_of({"docs/": b"", f"docs\\{name}": data}),
    "stored zip": lambda name, data: zip_of({name: data}, zipfile.ZIP_STORED),
    "gzip": gzipped,
    "tar": lambda name, data: tar_of({f"{'d' * 200}/{name}": data}, form=tarfile.GNU_FORMAT),
    "tgz": lambda name, data: tar_of({f"{'d' * 200}/{name}": data}, "gz"),
    "txz": lambda name, data: tar_of({name: data}, "xz"),
    "tbz": lambda name, data: tar_of({name: data}, "bz2"),
    "winmail": winmail_of,
    "uuencode": lambda name, data: uuencoded(data, name),
}
ARCHIVES = {
    **{form: make(NAME, b"nothing") for form, make in HOLDERS.items()},
    **{f"7z {form}": seven(form) for form in ("plain", "bare", "lzma2")},
    "rar": rar_of(NAME),
}


@pytest.mark.parametrize("form", ARCHIVES)
def test_each_format_is_listed(form):
    found = inside(ARCHIVES[form])
    assert (found.names[0], found.encrypted, found.complete) == (NAME, False, True)


@pytest.mark.parametrize("outer", HOLDERS)
@pytest.mark.parametrize("inner", ARCHIVES)
def test_an_archive_in_an_archive_is_listed_whatever_its_name(outer, inner):
    found = listing(carrying("a", HOLDERS[outer]("b.dat", ARCHIVES[inner]), text=TEXT * 3))
    assert (found.names[:2], found.complete) == (("b.dat", NAME), True)


@pytest.mark.parametrize("form", ["zip", "rar", "7z plain"])
@pytest.mark.parametrize(
    ("name", "prefix"),
    [("a", b"x"), ("setup", b"MZ" + NOISE), ("a.zip", NOISE)],
    ids=["byte", "program", "noise"],
)
def test_a_prefix_hides_nothing(form, name, prefix):
    found = inside(prefix + ARCHIVES[form], name)
    assert NAME in found.names and found.complete


@pytest.mark.parametrize(
    "prefix",
    [NOISE, gzip.compress(b"a"), seven("bare"), zipped("a"), ole_of("a")],
    ids=lambda _: "",
)
def test_a_zip_is_found_behind_any_other_file(prefix):
    assert NAME in inside(prefix + zip_of({NAME: NOISE}), "a.jpg").names


@pytest.mark.parametrize(
    "raw",
    [
        carrying("a.txt", ZIP, "text/plain"),
        carrying("", ZIP, "text/plain"),
        carrying("a.docx", ZIP),
        carrying("a.jar", zip_of({"META-INF/MANIFEST.MF": b"", NAME: b""})),
        carrying("a.eml", carrying("a.zip", ZIP)),
        carrying("a.zip", zip_of({"a.eml": carrying("a.zip", ZIP)})),
        carrying("a.tgz", tar_of({"first": NOISE * 4, NAME: b""}, "gz")),
        carrying("a.tgz", b"".join(map(gzip.compress, tar_of({NAME: b""}).partition(b"ustar")))),
        carrying(f"{NAME}.gz", gzip.compress(b"nothing")),
        carrying_all({"a.zip": zip_of({"a": b"\r\n" * 9, NAME: b""}, 0)}, "binary", bytes),
        carrying_all(
            {"a.zip": ZIP}, "quoted-printable", lambda d: binascii.b2a_qp(d, istext=False)
        ),
        carrying_all({"a.zip": ZIP}, "x-uuencode", uuencoded),
        message("See this.\n\n" + uuencoded(ZIP).decode()),
    ],
    ids=lambda _: "",
)
def test_no_wrapping_hides_a_name(raw):
    found = listing(raw)
    assert NAME in found.names and found.complete


def test_every_one_of_many_small_archives_is_listed():
    files = attached_files(Message(carrying_all({f"{n}.zip": ZIP for n in range(50)})))
    assert [file.inside for file in files] == [Contents((NAME,))] * 50


@pytest.mark.parametrize("count", [1, 2])
def test_both_names_count_where_a_zips_header_and_directory_disagree(count):
    data = ZIP.replace(b".exe", b".txt", count).replace(b".txt", b".exe", count - 1)
    assert set(inside(data).names) == {NAME, "Remittance.pdf.txt"}


def test_a_tars_comment_cannot_pose_as_its_path():
    entry = tarfile.TarInfo(NAME)
    entry.pax_headers = {"comment": "\n14 path=a.txt"}
    assert inside(entry.tobuf() + bytes(1024)) == Contents((NAME,))


def test_a_zip_without_its_directory_gives_the_names_in_its_headers():
    assert inside(ZIP[:-30]) == Contents((NAME,), complete=False)


@pytest.mark.parametrize(
    "data", [zipped(NAME, encrypted=True), rar_of(NAME, flags=4), seven("locked")], ids=lambda _: ""
)
def test_a_password_leaves_plain_names_complete(data):
    found = inside(data)
    assert (found.names[0], found.encrypted, found.complete) == (NAME, True, True)


@pytest.mark.parametrize(
    "data", [seven("hidden"), rar_of(NAME, archive_flags=0x80)], ids=lambda _: ""
)
def test_an_encrypted_directory_is_incomplete(data):
    assert inside(data) == Contents((), encrypted=True, complete=False)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a", b"MSCF\0\0\0\0"),
        ("a", b"(\xb5/\xfd"),
        ("a.iso", bytes(40_000)),
        ("a.msg", ole_of("__attach_version1.0_#00000000")),
        ("a", zip_of({"b": b"MSCF\0\0\0\0"})),
        ("a", zipped("b.zip", encrypted=True)),
        ("a", rar_of("b.zip")),
        ("a", seven("plain")[:-9]),
        ("a", tar_of({"b": NOISE}, "gz")[:9000]),
        ("a", tar_of({"b": bytes(9_000_000), NAME: b""}, "gz")),
        ("a", bz2.compress(tar_of({"b": b"ab" * 400_000, NAME: b""}))),
        ("a", tar_of(dict.fromkeys(map(str, range(1000)), b""), "xz")),
    ],
    ids=lambda _: "",
)
def test_what_cannot_be_looked_into_is_incomplete(name, data):
    assert not inside(data, name).complete


def test_a_nest_is_opened_only_so_deep():
    data = ZIP
    for _ in range(MAX_DEPTH + 1):
        data = zip_of({"a": data})
    assert inside(data) == Contents(("a",) * (MAX_DEPTH + 1), complete=False)


def test_the_budget_is_shared_and_grows_with_the_message():
    files = {str(n): tar_of({"b": bytes(100_000)}, "gz") for n in range(8)}
    small, large = (
        attached_files(Message(carrying_all(files | more))) for more in ({}, {"x": NOISE})
    )
    assert small[0].inside.complete and not small[-1].inside.complete
    assert all(file.inside.complete for file in large)


def test_honest_files_are_complete():
    sources = {str(path): path.read_bytes() for path in ROOT.glob("m*/**/*.py")}
    for name, data in {
        "photos.zip": zip_of({f"{n}.jpg": NOISE for n in range(20)}),
        "notes.zip": zip_of({f"notes/{n:04}.txt": b"a few words" for n in range(3000)}),
        "mac.zip": zip_of({"b.zip": ZIP, "__MACOSX/._b.zip": b"\0\5\x16\7\0\2"}),
        "empty.zip": zip_of({}),
        "source.tgz": tar_of(sources, "gz"),
        "source.txz": tar_of(sources, "xz"),
        "mail.log.gz": gzip.compress(b"the same line\n" * 1_000_000),
        "a.jpg": NOISE,
        "removed.zip": b"This file was removed.",
    }.items():
        assert inside(data, name).complete, name


def test_a_documents_own_parts_are_not_names():
    parts = {"[Content_Types].xml": b"", "xl/printerSettings1.bin": b""}
    assert inside(zip_of(parts), "a.xlsx") == Contents()
    assert inside(zip_of({"b.html": b""}), "a.xlsx").names == ("b.html",)


@pytest.mark.parametrize("name", ["a.jpg", "a.tgz"])
def test_neither_a_plain_file_nor_an_inflated_stream_is_held(name):
    data = NOISE * 30 if name == "a.jpg" else tar_of({"a": bytes(9_000_000)}, "gz")
    parsed = Message(carrying(name, data, text=TEXT * 100))
    tracemalloc.start()
    try:
        assert attached_files(parsed)[0].inside.complete
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_no_program_is_started_for_a_rar_comment(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program started"))
    assert inside(rar_of(NAME, comment=True)).names == (NAME,)
