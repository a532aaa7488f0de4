"""What a message's files are, and what they pose as."""

import struct

import pytest

from mailsift.features.files import file_signals
from mailsift.mail.attached import attached_files
from mailsift.mail.mime import Message
from tests.support.made_files import carrying, ole_of, tar_of, zip_of, zipped
from tests.support.needs import ROOT

PROGRAM = {"ATTACHED_PROGRAM"}
POSING = {*PROGRAM, "ATTACHMENT_DISGUISED", "PROGRAM_POSES_AS_DOCUMENT"}
WINDOWS = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"
SHORTCUT = bytes.fromhex("4c0000000114020000000000c000000000000046")
ONENOTE = bytes.fromhex("e4525c7b8cd8a74daeb15378d02996d3")
WORD = {"[Content_Types].xml": b"<a/>", "word/document.xml": b"<a/>"}


def signals(raw):
    return set(file_signals(attached_files(Message(raw))))


@pytest.mark.parametrize("name", ["js", "program-in-zip"])
def test_a_program_that_poses(name):
    found = signals((ROOT / f"tests/data/cases/spam/{name}.eml").read_bytes())
    assert found >= POSING


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[
            (name, PROGRAM)
            for name in ("a.js", "a.JAR", "a.one", "a.rdp", "a.url", "a.exe. ", "a.xls.xlsm")
        ],
        *[(name, POSING) for name in ("a.pdf.js", "a.JPG   .scr", "a.pdf____.exe", "a.pdf..lnk")],
        ("a.pdf.html", {"ATTACHED_PAGE", "PAGE_POSES_AS_DOCUMENT"}),
        ("a.mht", {"ATTACHED_PAGE"}),
        ("a.pdf.mhtml", {"ATTACHED_PAGE", "PAGE_POSES_AS_DOCUMENT"}),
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
    tree = [*(f"src/{number}.c" for number in range(9)), "make.bat", "doc/a.js", "doc/a.html"]
    tree = dict.fromkeys([*tree, "adder.vhd"], b"")
    assert signals(carrying("a.tgz", tar_of(tree, "gz"))) == set()
    assert signals(carrying("a.tgz", tar_of({**tree, "a.pdf.js": b""}, "gz"))) == POSING


def test_a_chips_source_code_is_no_disk_image():
    assert signals(carrying("adder.vhd", b"library ieee;")) == set()
    assert signals(carrying("disk.vhd", bytes(999))) == PROGRAM


@pytest.mark.parametrize("data", [SHORTCUT, ONENOTE])
def test_shortcuts_and_notebooks_are_known_by_their_first_bytes(data):
    assert signals(carrying("a", data)) == PROGRAM
    assert signals(carrying("a.pdf", data)) == POSING


@pytest.mark.parametrize("name", ["a.doc", "a.docx", "a.rtf", "a"])
@pytest.mark.parametrize(
    "data",
    [
        ole_of("_VBA_PROJECT"),
        zip_of({**WORD, "word/vbaProject.bin": b"x"}),
        zip_of({**WORD, "word/renamed.bin": ole_of("_VBA_PROJECT")}),
        zip_of({"inner.doc": ole_of("_VBA_PROJECT")}),
    ],
    ids=["old", "new", "renamed part", "zipped"],
)
def test_macros_are_known_whatever_the_name(name, data):
    assert signals(carrying(name, data)) == PROGRAM


def test_documents_without_macros_raise_nothing():
    assert signals(carrying("a.doc", ole_of("WordDocument"))) == set()
    assert signals(carrying("a.docx", zip_of({**WORD, "word/media/a.svg": b""}))) == set()


def test_a_signal_from_inside_an_archive_quotes_both_names():
    found = file_signals(
        attached_files(Message(carrying("a.zip", zipped("b.exe", encrypted=True))))
    )
    assert found == {
        "ATTACHED_ARCHIVE": "a.zip",
        "ARCHIVE_ENCRYPTED": "a.zip",
        "ATTACHED_PROGRAM": "b.exe in a.zip",
    }
