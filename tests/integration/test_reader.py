"""Which attached files are chosen, and what the real reader finds in them."""

import asyncio
import io
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from mailsift.documents import opening
from mailsift.documents.choice import MAX_BYTES, worth_opening
from mailsift.documents.opening import Document, open_apart, open_documents
from mailsift.mail.mime import Message
from tests.support.made_documents import (
    carrying_all,
    docx,
    drawn_code,
    odt,
    pptx,
    rtf,
    screenshot,
    xlsx,
)
from tests.support.made_files import carrying, pdf, qr_code, saved, zipped
from tests.support.made_mail import message
from tests.support.needs import ROOT

LINK = "https://login.bad.test/renew?user=sam%40example.org"
BOMB = pdf("Hello", drawing=b"0 0 m 595 842 l 0 842 l B\n" * 4_000_000)
PROSE = (
    b"BT /F 9 Tf 20 680 Td 12 TL " + b"(Scan the code below to keep your account.)' " * 9 + b"ET "
)
PAY, PAID = pdf("Pay now"), Document("pdf", "Pay now")
PNG, JPEG, GIF = (
    saved(screenshot(LINK, (600, 600), 200), format) for format in ("PNG", "JPEG", "GIF")
)


def chosen(*files):
    return [each for data in files for each in worth_opening(Message(carrying("a", data))).files]


def codes(data):
    return [code for document in open_documents(chosen(data)) for code in document.codes]


def children(parent):
    tasks = Path(f"/proc/{parent}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def readers():
    return [pid for pid in children("self") if b".reader" in proc(pid, "cmdline")]


def proc(pid, name):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes()
    return b""


async def stopped_at_work():
    """A task that waits for a child which has a file and makes no progress."""
    await open_apart(chosen(PAY))
    task = asyncio.create_task(open_apart(chosen(BOMB)))
    while True:
        await asyncio.sleep(0.005)
        for pid in children(*readers()):
            ticks = proc(pid, "stat").split()[13:15]
            if sum(map(int, ticks)) >= 5:
                os.kill(pid, signal.SIGSTOP)
                return task, pid


@pytest.fixture
def new_reader():
    opening.end_reader()
    yield
    opening.end_reader()


def test_a_pdf_gives_its_text_and_links():
    assert open_documents(chosen(pdf("Pay now", LINK))) == [Document("pdf", "Pay now", [LINK])]


def test_a_pitch_that_is_only_in_a_pdf_is_read():
    raw = (ROOT / "tests/data/cases/spam/pdf-only.eml").read_bytes()
    [document] = open_documents(worth_opening(Message(raw)).files)
    assert "88213" in document.text
    assert len(document.text.split()) > 30


@pytest.mark.parametrize("make", [docx, xlsx, pptx, odt, rtf])
def test_an_office_file_gives_its_text_whatever_its_name(make):
    assert open_documents(chosen(make("Pay now"))) == [Document("office", "Pay now")]


def test_an_office_file_gives_its_links_and_codes():
    [document] = open_documents(chosen(docx("Pay now", "https://bad.test/", PNG)))
    assert document == Document("office", "Pay now", ["https://bad.test/"], [LINK])


def test_an_archive_is_opened_only_if_it_may_be_an_office_file():
    assert not worth_opening(Message(carrying("a.zip", zipped("a.txt")))).files
    assert worth_opening(Message(carrying("a.zip", docx("Pay now")))).files


def test_a_code_is_read_in_each_format():
    files = [qr_code(LINK, format) for format in ("PNG", "JPEG", "GIF", "BMP", "WEBP", "PDF")]
    documents = open_documents(chosen(*files, qr_code(LINK, mode="RGBA")))
    assert [document.codes for document in documents] == [[LINK]] * 7


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    "scene",
    [
        ((800, 600), 120),
        ((1920, 1080), 130),
        ((1920, 1080), 150, 0, True),
        ((1170, 2532), 300, 90),
        ((1170, 2532), 300, 30, True),
        ((3840, 2160), 260),
        ((800, 6400), 130),
    ],
    ids=str,
)
def test_a_code_is_found_in_a_screenshot(scene, format):
    assert codes(saved(screenshot(LINK, *scene), format)) == [LINK]


@pytest.mark.parametrize("prose", [b"", PROSE], ids=["alone", "under text"])
@pytest.mark.parametrize("side", [70, 150])
@pytest.mark.parametrize("way", ["image", "squares", "path", "light"])
def test_a_code_is_found_on_a_page(way, side, prose):
    assert codes(pdf(drawing=prose + drawn_code(LINK, way, side))) == [LINK]


def test_a_code_is_found_on_a_page_that_is_turned_or_shifted():
    page = pdf(drawing=PROSE + drawn_code(LINK, "path"))
    assert codes(page.replace(b"/MediaBox", b"/Rotate 90/MediaBox")) == [LINK]
    assert codes(page.replace(b"[0 0 595 842]", b"[-300 -200 500 800]")) == [LINK]


def test_a_code_is_found_in_the_pattern_that_fills_a_box():
    tile = drawn_code(LINK, "path")
    pattern = (
        b"9 0 obj<</PatternType 1/PaintType 1/TilingType 1/BBox[0 0 595 842]/XStep 595/YStep 842"
        b"/Resources<<>>/Length %d>>stream\n%s\nendstream endobj\ntrailer" % (len(tile), tile)
    )
    page = pdf(drawing=PROSE + b"/Pattern cs /P scn 400 90 70 70 re f")
    page = page.replace(b"/Resources<<", b"/Resources<</Pattern<</P 9 0 R>>")
    assert codes(page.replace(b"trailer", pattern)) == [LINK]


def progressive():
    screenshot(LINK, (600, 600), 200).save(file := io.BytesIO(), "JPEG", progressive=True)
    return file.getvalue()


DAMAGED = {
    "JPEG without its end": JPEG[:-2],
    "JPEG cut short": JPEG[: len(JPEG) * 3 // 4],
    "progressive JPEG cut short": progressive()[: len(progressive()) // 2],
    "JPEG and junk": JPEG + b"junk" * 99,
    "JPEG with junk between segments": JPEG[:20] + b"junk\xff\xff" + JPEG[20:],
    "JPEG with short metadata": JPEG[:2] + b"\xff\xe0\0\6JFIF\xff\xee\0\7Adobe" + JPEG[2:],
    "JPEG with a false size": JPEG[:2] + b"\xff\xff\xfe\0\x0b\xff\xc0\0\0\0\0\1\0\1" + JPEG[2:],
    "PNG without its end": PNG[:-12],
    "PNG cut short": PNG[: len(PNG) * 9 // 10],
    "PNG and junk": PNG[:-12] + b"junk" * 99,
    "PNG with a wrong sum in its head": PNG[:29] + b"\0\0\0\0" + PNG[33:],
    "PNG with wrong sums of its pixels": PNG[:-20] + bytes(8) + PNG[-12:],
    "PNG with bad metadata": PNG[:33] + b"\0\0\0\1gAMAx\0\0\0\0" + PNG[33:],
    "GIF cut short": GIF[: len(GIF) * 3 // 4],
    "GIF and junk": GIF[:-1] + b"junk" * 99,
    "GIF with a false size": GIF[:6] + b"\1\0\1\0" + GIF[10:],
    "PNG that poses as a PDF": PNG[:33] + b"\0\0\0\5teXt%PDF-\0\0\0\0" + PNG[33:],
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_image_keeps_its_code(damage):
    assert codes(DAMAGED[damage]) == [LINK]


@pytest.mark.parametrize("format", ["PNG", "GIF", "JPEG"])
def test_icons_and_strips_are_not_opened(format):
    sizes = [(1, 1), (48, 48), (600, 80), (64, 64), (600, 200)]
    opened = [size for size in sizes if chosen(saved(Image.new("L", size), format))]
    assert opened == [(64, 64), (600, 200)]
    assert worth_opening(Message(message("%PDF-1.4 is a format"))) == ([], True)


def test_copies_take_no_room():
    files, complete = worth_opening(Message(carrying_all([JPEG] * 9 + [PAY] * 9)))
    assert ([file.format for file in files], complete) == (["image", "pdf"], True)


def test_a_code_is_chosen_among_photos_and_banners():
    photos = [saved(Image.new("L", (400, 300), shade), "JPEG") for shade in range(6)]
    banners = [saved(Image.new("L", (600, 200), shade)) for shade in range(6)]
    files, complete = worth_opening(Message(carrying_all([*photos, PNG, *banners])))
    assert not complete
    assert [LINK] in [document.codes for document in open_documents(files)]


def test_of_too_many_documents_the_first_and_the_last_are_chosen():
    files, complete = worth_opening(Message(carrying_all(pdf(str(n)) for n in range(9))))
    assert not complete
    assert [document.text for document in open_documents(files)] == ["0", "1", "8"]


def test_an_oversized_file_is_read_as_far_as_may_be():
    padding = b" " * MAX_BYTES["pdf"]
    padded = [PNG + padding, PAY.replace(b"trailer", padding + b"trailer"), docx("Hi") + padding]
    choices = [worth_opening(Message(carrying("a", data))) for data in padded]
    assert not any(choice.complete for choice in choices)
    files = [file for choice in choices for file in choice.files]
    assert open_documents(files) == [Document("image", codes=[LINK]), PAID]


async def test_a_bad_file_costs_only_its_own_evidence():
    huge = saved(Image.new("1", (9000, 9000)))
    files = chosen(BOMB, huge, b"%PDF-1.4 and no more of it", PNG[:99], docx("Hi")[:99], PAY)
    unread = [*map(Document, ("image", "pdf", "image", "office"))]
    assert open_documents(files)[1:] == (await open_apart(files))[1:] == [*unread, PAID]


async def test_messages_at_once_each_get_their_own_answer():
    texts = [str(number) for number in range(12)]
    answers = await asyncio.gather(*(open_apart(chosen(pdf(text), rtf(text))) for text in texts))
    assert answers == [[Document("pdf", text), Document("office", text)] for text in texts]


async def test_cancelling_ends_the_work():
    task, child = await stopped_at_work()
    assert await open_apart(chosen(PAY)) == [PAID]
    task.cancel()
    while proc(child, "stat"):  # noqa: ASYNC110
        await asyncio.sleep(0.005)


async def test_a_child_holds_no_connection_of_another_message(new_reader):
    def sockets(pid):
        targets = (os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir())
        return {target for target in targets if target.startswith("socket:")}

    first, one = await stopped_at_work()
    second = asyncio.create_task(open_apart(chosen(BOMB)))
    while not (others := set(children(*readers())) - {one}):  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    [other] = others
    while sum(map(int, proc(other, "stat").split()[13:15])) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    assert not sockets(one) & sockets(other)
    first.cancel(), second.cancel()
    await asyncio.wait([first, second])


async def test_a_child_that_is_killed_from_outside_is_an_error(new_reader):
    task, child = await stopped_at_work()
    os.kill(child, signal.SIGKILL)
    with pytest.raises(OSError, match="has ended"):
        await task


async def test_a_reader_that_hangs_is_an_error(new_reader, monkeypatch):
    open_documents(chosen(PAY))
    [reader] = readers()
    os.kill(reader, signal.SIGSTOP)
    monkeypatch.setattr(opening, "HUNG_AFTER", 0.01)
    with pytest.raises(TimeoutError):
        open_documents(chosen(PAY))
    with pytest.raises(TimeoutError):
        await open_apart(chosen(PAY))


async def test_a_reader_that_cannot_run_is_an_error(new_reader, monkeypatch):
    monkeypatch.setattr(opening, "_READER", "gone")
    with pytest.raises(OSError):
        open_documents(chosen(PAY))
    with pytest.raises(OSError):
        await open_apart(chosen(PAY))


def test_a_missing_library_is_an_error(new_reader, monkeypatch, tmp_path):
    (tmp_path / "anydoc.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(OSError, match="anydoc"):
        open_documents(chosen(docx("Pay now")))


def kill_with_children(reader):
    """A child that has just been forked holds the reader's socket, so that it seems alive."""
    os.kill(reader, signal.SIGSTOP)
    os.waitid(os.P_PID, reader, os.WSTOPPED)
    children = Path(f"/proc/{reader}/task/{reader}/children").read_text().split()
    handles = [os.pidfd_open(int(pid)) for pid in (reader, *children)]
    os.killpg(reader, signal.SIGKILL)
    for handle in handles:
        select.select([handle], [], [])
        os.close(handle)


def test_a_reader_is_used_again_and_replaced_when_it_has_died(new_reader):
    assert open_documents(chosen(PAY)) == [PAID]
    [first] = readers()
    assert (open_documents(chosen(PAY)), readers()) == ([PAID], [first])
    kill_with_children(first)
    assert open_documents(chosen(PAY)) == [PAID]
    opening.end_reader()
    assert readers() == []


def test_forks_share_the_reader_which_ends_with_the_last_of_them():
    script = (
        "import os, sys; from mailsift.documents import opening, choice\n"
        "from mailsift.mail.mime import Message\n"
        "files, _ = choice.worth_opening(Message(sys.stdin.buffer.read()))\n"
        "opening.start_reader()\n"
        "if not os.fork():\n"
        "    text = opening.open_documents(files)[0].text\n"
        "    children = open(f'/proc/self/task/{os.getpid()}/children').read()\n"
        "    print(text, repr(children), flush=True)\n"
        "os._exit(0)"
    )
    # The reader has the same standard error, so this returns only when it has ended too.
    raw = carrying("a.pdf", PAY)
    done = subprocess.run([sys.executable, "-c", script], input=raw, capture_output=True)
    assert (done.stdout, done.stderr) == (b"Pay now ''\n", b"")
