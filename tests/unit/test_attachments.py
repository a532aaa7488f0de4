"""What a message's files are, and the names inside its archives."""

import base64
import gzip
import io
import random
import struct
import subprocess
import tarfile
import zlib

import pytest

from mailsift.config.settings import Config, Features
from mailsift.features.extract import sample_of
from mailsift.mail.archives import MAX_NAMES, Listing, list_archive
from mailsift.mail.attached import file_names
from mailsift.mail.mime import Message
from mailsift.mail.values import Envelope
from mailsift.model.points import STARTING_POINTS
from tests.support.made_files import carrying, zipped
from tests.support.needs import ROOT
from tests.support.padded_mail import SAMPLE, Mail

NAME = "Remittance.pdf.exe"
PROGRAM = {"ATTACHED_PROGRAM"}
POSING = {*PROGRAM, "ATTACHMENT_DISGUISED", "PROGRAM_POSES_AS_DOCUMENT"}
WINDOWS = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"


def signals(raw):
    found = sample_of(raw, Envelope(), Features(), Config()).signals
    ours = ("ATTACH", "ARCHIVE", "PROGRAM", "PAGE")
    return {name for name in found if name.startswith(ours)} - {"ATTACHMENT_ONLY"}


def seven(name):
    return (ROOT / f"tests/data/archives/{name}.7z").read_bytes()


def tarred(compression, names=(f"docs/{NAME}",)):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return file.getvalue()


def gzipped(name):
    file = io.BytesIO()
    with gzip.GzipFile(name, "w", fileobj=file) as archive:
        archive.write(b"nothing")
    return file.getvalue()


def rar(flags=0, comment=False):
    def block(kind, flags, body):
        rest = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(rest) & 0xFFFF) + rest

    def entry(kind, name, flags, method):
        fields = struct.pack("<IIBIIBBHI", 1, 1, 2, 0, 0, 29, method, len(name), 32)
        return block(kind, 0x8000 | flags, fields + name.encode()) + b"x"

    start = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    return start + entry(0x7A, "CMT", 0, 0x33) * comment + entry(0x74, NAME, flags, 0x30)


ARCHIVES = {
    "zip": zipped("docs/", f"docs\\{NAME}"),
    "rar": rar(),
    "gzip": gzipped(NAME),
    **{f"tar.{kind}": tarred(kind) for kind in ("", "gz", "bz2", "xz")},
    **{f"7z {kind}": seven(kind) for kind in ("plain", "bare", "lzma2")},
}


@pytest.mark.parametrize("name", ["js", "program-in-zip"])
def test_a_program_that_poses_outweighs_an_innocent_note(name):
    found = signals((ROOT / f"tests/data/cases/spam/{name}.eml").read_bytes())
    assert found >= POSING
    assert sum(STARTING_POINTS.get(name, 0) for name in found) - 8 > 8


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, PROGRAM) for name in ("a.js", "a.JAR", "a.mhtml", "a.exe. ", "a.xls.xlsm")],
        *[(name, POSING) for name in ("a.pdf.js", "a.JPG   .scr", "a.pdf____.exe", "a.pdf..lnk")],
        ("a.pdf.html", {"ATTACHED_PAGE", "PAGE_POSES_AS_DOCUMENT"}),
        ("chart.png.svg", {"ATTACHED_PAGE"}),
        *[(name, set()) for name in ("a.py", "a.sh", "a.c", "a.js.patch", "example.com", "exe")],
    ],
)
def test_names(name, expected):
    assert signals(carrying(name, b"nothing")) == expected


def test_a_program_is_known_by_its_type_and_by_its_first_bytes():
    assert signals(carrying("", b"nothing", "application/java-archive")) == PROGRAM
    assert signals(carrying("a.mjs", b"nothing", "application/javascript")) == set()
    assert signals(carrying("a.bin", WINDOWS)) == PROGRAM
    assert signals(carrying("a.pdf", WINDOWS, "application/pdf")) == POSING
    assert signals(carrying("a.pdf", b"MZ is a radio station" * 9)) == set()


def test_scripts_in_a_source_tree_are_no_programs_unless_they_pose():
    tree = [*(f"src/{number}.c" for number in range(20)), "make.bat", "doc/a.js", "doc/a.html"]
    assert signals(carrying("a.tgz", tarred("gz", tree))) == set()
    assert signals(carrying("a.tgz", tarred("gz", [*tree, "a.pdf.js"]))) == POSING


@pytest.mark.parametrize("kind", ARCHIVES)
def test_the_names_inside_an_archive_count(kind):
    raw = carrying("a", ARCHIVES[kind])
    assert file_names(Message(raw))[:2] == ["a", NAME]
    assert signals(raw) == POSING


def test_a_compressed_file_without_a_name_takes_the_attachments():
    assert signals(carrying(f"{NAME}.gz", gzip.compress(b"nothing"))) == POSING


def test_an_archive_that_needs_a_password_is_noted():
    for data in (zipped(NAME, encrypted=True), rar(flags=4), seven("locked")):
        assert signals(carrying("a", data)) == {*POSING, "ARCHIVE_ENCRYPTED"}
    assert list_archive(seven("hidden")) == Listing([], True)


def test_no_program_is_started_for_a_rar_comment(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program started"))
    assert list_archive(rar(comment=True)).names == [NAME]


def test_large_archives_are_listed_within_bounds():
    assert file_names(Message(carrying("a", zipped(NAME, data=bytes(3_000_000))))) == ["a", NAME]
    assert len(list_archive(zipped(*map(str, range(3000)))).names) == MAX_NAMES


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_a_small_archive_of_very_many_entries_is_read_in_proportion_to_its_size(compression):
    data = tarred(compression, map(str, range(MAX_NAMES)))
    assert 24 <= len(list_archive(data).names) <= 24 + len(data) / 75 < MAX_NAMES / 5


def test_a_small_message_has_three_archives_listed_and_only_one_of_bzip2():
    parts = [
        b"Content-Type: a/b\nContent-Transfer-Encoding: base64\n\n"
        + base64.encodebytes(tarred(compression, [name]))
        for compression, name in (("bz2", "first"), ("bz2", "second"), ("gz", "third"), ("gz", "4"))
    ]
    assert file_names(Message(Mail.of(SAMPLE).after(parts))) == ["first", "third"]


@pytest.mark.parametrize("kind", ARCHIVES)
def test_a_damaged_archive_gives_a_listing(kind):
    chance = random.Random(1)
    for _ in range(100):
        data = bytearray(ARCHIVES[kind][:600])
        data[chance.randrange(len(data))] = chance.randrange(256)
        assert len(list_archive(bytes(data[: chance.randrange(900)])).names) <= 2
