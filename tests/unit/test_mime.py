import base64
import email
import email.policy
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailsift.mail import mime
from mailsift.mail.decoding import decode_header, parse_parameters
from mailsift.mail.mime import Message
from tests.support.reading import reading_of

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def word(charset, data):
    return f"=?{charset}?B?{base64.b64encode(data).decode()}?="


def body(charset, data):
    raw = b"Content-Type: text/plain; charset=%s\n\n%s" % (charset.encode(), data)
    return reading_of(raw).text


def test_gb2312_subject_with_gbk_bytes_is_read_with_the_superset():
    assert decode_header(word("gb2312", b"\xd6\xd0\x86\xb4")) == "中" + b"\x86\xb4".decode("gbk")


def test_iso_2022_jp_subject_in_two_words():
    value = " ".join(word("ISO-2022-JP", half.encode("iso2022_jp")) for half in ("日本", "語"))
    assert decode_header(value) == "日本語"


def test_a_character_split_between_two_words_is_joined():
    assert (
        decode_header(f"Re: {word('utf-8', bytes([0xC3]))} {word('UTF-8', bytes([0xA9]))}")
        == "Re: é"
    )


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-2022-jp", "cp932", "日本語"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("iso-8859-1", "cp1252", "5 €"),
        ("iso-8859-8-i", "iso8859_8", "שלום"),
        ("windows-874", "cp874", "ไทย"),
        ("windows-31j", "cp932", "①"),
        ("x-gbk", "gbk", "中文"),
        ("unknown-8bit", "utf-8", "grüße"),
        ("us-ascii", "cp1252", "grüße"),
        ("idna", "utf-8", "grüße"),
        ("utf-16", "utf-16", "grüße"),
    ],
)
def test_charsets_that_lie(label, codec, text):
    assert body(label, text.encode(codec)) == text


def test_parameters_in_sections():
    value = "Attachment; filename*0*=utf-8''r%C3%A9; filename*1=\"sum.pdf\"; size = 3"
    kind, found = parse_parameters(value)
    assert (kind, decode_header(found["filename"]), found["size"]) == (
        "attachment",
        "résum.pdf",
        "3",
    )


def test_the_html_alternative_is_the_text():
    mail = EmailMessage()
    mail.set_content("plain words")
    mail.add_alternative("<p>shown</p><p>wo<b>rds</b></p>", subtype="html")
    mail.add_attachment(b"\0", "application", "pdf", filename="a.pdf")
    reading = reading_of(mail.as_bytes())
    assert reading.text == "shown\nwords"
    assert [part.filename for part in reading.attachments] == ["a.pdf"]


def leaf(data):
    part = EmailMessage()
    part.set_content(data, "application", "octet-stream")
    return part


def branch(children):
    part = EmailMessage()
    part.make_mixed()
    for child in children:
        part.attach(child)
    return part


trees = st.recursive(
    st.binary(max_size=200).map(leaf),
    lambda inner: st.lists(inner, min_size=1, max_size=3).map(branch),
    max_leaves=8,
)


@seeded
@given(trees, st.sampled_from([email.policy.default, email.policy.SMTP]))
def test_parts_agree_with_the_standard_library(tree, policy):
    raw = tree.as_bytes(policy=policy)
    theirs = [
        (part.get_content_type(), part.get_payload(decode=True))
        for part in email.message_from_bytes(raw).walk()
    ]
    ours = [(p.media_type, None if p.children else p.data(10_000)) for p in Message(raw).parts]
    assert ours == theirs


def test_deep_nesting_stops_at_the_limit_and_says_so():
    level = b"Content-Type: multipart/mixed; boundary=b%dx\n\n--b%dx\n"
    parsed = Message(b"".join(level % (n, n) for n in range(10 * mime.MAX_DEPTH)))
    assert (len(parsed.parts), parsed.exceeded) == (mime.MAX_DEPTH + 1, {"parts"})


def test_padding_the_header_hides_neither_end_of_it():
    parsed = Message(b"From: a@b.example\n" + b"X-Pad: x\n" * 100_000 + b"Subject: hi\n\ntext")
    assert (parsed.header("from"), parsed.header("subject")) == ("a@b.example", "hi")
    assert parsed.exceeded == {"headers"}
