import codecs
import gzip
import mailbox
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailsift.errors import MailsiftError
from mailsift.sources.labelled import LabelledMail
from tests.support.mail_files import SEPARATOR, examples, put, read


def test_every_kind_of_source_gives_the_same_messages(tmp_path):
    mails = [b"Subject: %d\n\nFrom here on\ncaf\xe9\n" % number for number in range(3)]
    box, maildir = mailbox.mbox(tmp_path / "mbox"), mailbox.Maildir(tmp_path / "Maildir")
    for number, raw in enumerate(mails):
        box.add(raw)
        maildir.add(raw)
        put(tmp_path / f"folder/new/{number}.eml", raw)
        put(tmp_path / f"packed/{number}.gz", gzip.compress(raw))
    box.close()
    maildir.add_folder("Junk").add(b"Subject: not of this class\n\n")
    put(tmp_path / "Maildir/tmp/1", b"Subject: half deliv")
    put(tmp_path / "folder/.DS_Store", b"\0")
    put(tmp_path / "folder/Inbox.msf", b"// mork")
    (tmp_path / "folder/loop").symlink_to(".")
    put(tmp_path / "archive", gzip.compress((tmp_path / "mbox").read_bytes()))
    for name in ("mbox", "archive", "Maildir", "folder", "packed"):
        assert sorted(read(tmp_path / name)) == mails, name


LINES = st.sampled_from([b"", b"text", b"From me", b">From me", SEPARATOR[:-1], b"To: x"])


@given(st.lists(st.lists(LINES, max_size=6), min_size=2, max_size=4), st.booleans())
def test_an_mboxrd_gives_back_what_went_in(tmp_path_factory, bodies, crlf):
    def text(lines):
        return b"".join(line + (b"\r\n" if crlf else b"\n") for line in lines)

    stored = b""
    for body in bodies:
        quoted = [b">" + line if b"From " in line else line for line in body]
        stored += text([SEPARATOR[:-1], b"Subject: s", b"", *quoted, b""])
    path = put(tmp_path_factory.getbasetemp() / "mboxrd", stored)
    assert read(path) == [text([b"Subject: s", b"", *body]) for body in bodies]


def test_an_unquoted_from_line_in_a_body_does_not_split_it(tmp_path):
    raw = b"Subject: s\n\nFrom 10:30 on we meet.\nSee you\n\nFrom Anna\nPS: hello\n"
    assert read(put(tmp_path / "one", SEPARATOR + raw)) == [raw]


TEXT = "Subject: café\r\n\r\nGrüße\r\n"
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "blank lines": lambda text: f"\r\n \t\n\n{text}".encode(),
    "bom and blank line": lambda text: f"\n{text}".encode("utf-8-sig"),
    "utf-16": lambda text: codecs.BOM_UTF16_LE + f"\r\n{text}".encode("utf-16-le"),
    "utf-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16, packed": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_message_is_the_same_however_it_was_saved(tmp_path, form):
    save, clean = SAVED[form], TEXT.encode()
    file = put(tmp_path / "folder/1.eml", save(TEXT))
    put(tmp_path / "Maildir/cur/1", save(TEXT))
    for source in (file, file.parent, tmp_path / "Maildir"):
        assert read(source) == [clean]
    index = put(tmp_path / "index", b"spam folder/1.eml\n")
    assert [example.raw for example in examples(indexes=(index,))] == [clean]
    box = save(f"{SEPARATOR.decode()}{TEXT}\r\n" * 2000)
    assert read(put(tmp_path / "mbox", box)) == [clean] * 2000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty or blank"),
        (b" \r\n\t\n", "empty or blank"),
        (codecs.BOM_UTF8, "empty or blank"),
        ("\r\n".encode("utf-16"), "empty or blank"),
        (gzip.compress(b"", mtime=0), "empty or blank"),
        (b"Dear Ann,\n\nSubject: none\n", "no mail header"),
        (TEXT.encode("utf-16-le"), "no mail header"),
    ],
)
def test_what_is_no_message_is_refused_alone_and_skipped_among_others(tmp_path, content, cause):
    with pytest.raises(MailsiftError, match=f"bad: {cause}"):
        read(put(tmp_path / "mail/bad", content))
    put(tmp_path / "mail/good", TEXT.encode())
    index = put(tmp_path / "index", b"ham mail/bad\nham mail/good\n")
    for where in ({"ham": (str(tmp_path / "mail"),)}, {"indexes": (index,)}):
        said = []
        assert [example.raw for example in examples(**where, show=said.extend)] == [TEXT.encode()]
        assert len(said) == 1 and f"bad: {cause}" in said[0]


def test_a_cut_gzip_file_is_named(tmp_path):
    with pytest.raises(MailsiftError, match=r"cut\.gz: damaged gzip"):
        read(put(tmp_path / "cut.gz", gzip.compress(SEPARATOR * 99)[:-9]))


def test_a_large_mbox_is_not_held_in_memory(tmp_path):
    message = SEPARATOR + b"Subject: s\n\n" + (b"x" * 999 + b"\n") * 100
    put(tmp_path / "big.gz", gzip.compress(message * 200, 1))
    tracemalloc.start()
    count = sum(1 for _ in LabelledMail(ham=(str(tmp_path / "big.gz"),)).examples())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200
    assert peak < 20 * len(message)


def test_ham_and_spam_are_merged_by_our_servers_clock(tmp_path):
    for name, day in (("ham/a", 3), ("ham/b", 1), ("spam/c", 2), ("spam/d", 4)):
        head = f"Received: by mx;\n\t{day} Jan 2026 10:00:00 +0000\nDate: 1 Jan 19{99 - day} 0:00\n"
        put(tmp_path / name, head.encode())
    found = examples(ham=(str(tmp_path / "ham"),), spam=(str(tmp_path / "spam"),))
    assert [(example.name[-1], example.spam) for example in found] == [
        ("b", False),
        ("c", True),
        ("a", False),
        ("d", True),
    ]


def test_one_file_under_both_labels_is_refused(tmp_path):
    put(tmp_path / "junk/1", b"Subject: s\n")
    with pytest.raises(MailsiftError, match="both as ham and as spam"):
        examples(ham=(str(tmp_path),), spam=(str(tmp_path / "junk"),))


def test_an_index_keeps_its_order_and_its_spelling(tmp_path):
    two = b"Subject: a\n\n" + SEPARATOR + b"Subject: forwarded\n"
    put(tmp_path / "my mail/z 1", SEPARATOR + two)
    put(tmp_path / "a", b"Subject: b\n")
    text = "\ufeff# mail\r\nSPAM my mail/z 1 Adult\r\n\r\n ham\ta \r\nspam my mail/z 1\r\n"
    assert [
        example[:4] for example in examples(indexes=(put(tmp_path / "index", text.encode()),))
    ] == [
        ("my mail/z 1", two, True, "adult"),
        ("a", b"Subject: b\n", False, ""),
        ("my mail/z 1", two, True, ""),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"ham index\njunk index\n", "line 2: expected 'ham PATH'"),
        (b"ham\n", "line 1: expected"),
        (b"spam gone.eml\n", "line 1: gone.eml: no such file"),
        (b"spam .\n", "is a folder"),
        (b"\n", "lists no messages"),
        ("ham index".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_index_names_its_line(tmp_path, text, complaint):
    with pytest.raises(MailsiftError, match=complaint):
        examples(indexes=(put(tmp_path / "index", text),))


@pytest.mark.parametrize(
    ("place", "verdict", "label"),
    [
        ("cur/1:2,S", "No", "ham"),
        ("new/1", None, None),
        ("new/1", "No", None),
        ("cur/1:2,", "No", None),
        ("cur/1:2,", "Yes", None),
        (".Archive/cur/1:2,", "Yes", "ham"),
        ("new/1", "Yes", None),
        ("cur/1:2,ST", None, None),
        (".Archive/cur/1:2,", "No", "ham"),
        (".Lists/new/1", "No", None),
        (".Junk/new/1", "Yes", None),
        (".Junk/cur/1:2,S", "Yes", "spam"),
        (".Junk/new/1", "No", "spam"),
        (".INBOX.spam/cur/1:2,", None, "spam"),
        (".Junk E-mail/cur/1:2,", None, "spam"),
        (".Trash.Junk/cur/1:2,S", None, None),
        (".Sent Items/cur/1:2,S", None, None),
        (".Entw&APw-rfe/cur/1:2,S", None, None),
    ],
)
def test_what_a_mailbox_teaches(tmp_path, place, verdict, label):
    home = tmp_path / "example.org/anna/Maildir"
    put(home / "cur/other:2,S", b"Subject: other\n\n")
    header = f"X-Spam-Status: {verdict}, score=1\n" if verdict else ""
    path = put(home / place, f"{header}Subject: s\n\n".encode())
    (path.parent.parent / "cur").mkdir(exist_ok=True)
    for root in (home, tmp_path):
        found = {e.name: "spam" if e.spam else "ham" for e in examples(mailboxes=(root,))}
        assert found.get(str(path)) == label


def test_a_mailbox_of_mboxes(tmp_path):
    def entry(subject, status):
        return SEPARATOR + b"X-Mozilla-Status: %s\nSubject: %s\n\n" % (status, subject)

    put(tmp_path / "Inbox", entry(b"kept", b"0001") + entry(b"moved away", b"0009"))
    put(tmp_path / "Inbox.sbd/Junk", entry(b"junked", b"0000"))
    put(tmp_path / "Sent", entry(b"mine", b"0001"))
    put(tmp_path / "Archive", b"")
    found = {e.raw.split()[-1]: e.spam for e in examples(mailboxes=(tmp_path,))}
    assert found == {b"kept": False, b"junked": True}
