"""Targets for what reads a message: the whole scan, and the parsers in mail/."""

import asyncio
import base64
import binascii
import math
import re
from functools import cache
from ipaddress import ip_address

from mailsift.config.settings import Actions, Authentication, Config, Dns, Rule, Senders
from mailsift.mail import decoding as codings
from mailsift.mail import mime as parts
from mailsift.mail.address_fields import first_mailbox
from mailsift.mail.authresults import authserv_id, format_results, parse_results
from mailsift.mail.html.page import read_page
from mailsift.mail.invitations import invitation_text
from mailsift.mail.old_verdicts import as_sent, filter_in_use, read_marks
from mailsift.mail.received import canonical_address, parse_received
from mailsift.mail.route import trace
from mailsift.mail.stored_evidence import evidence_fields, recorded_by_us
from mailsift.mail.subject_tag import forget_tag, tagged_subject
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline

from .target import literals, samples, stretched, target

OWN_ID = "mx.test"
TAG = "[SPAM]"
HOP = b"from h.test (r.test [192.0.2.1]) by mx.test (Postfix) with ESMTPS id 1; 1 Jan 2027 10:00"
RESULTS = (
    b"mx.test; iprev=pass policy.iprev=192.0.2.1; spf=pass smtp.mailfrom=a@example.com;"
    b' dkim=pass (good) header.d=example.com header.s="s"; arc=pass policy.author=pass;'
    b" dmarc=fail (p=reject) header.from=example.com"
)
DELIVERED = (
    b"Return-Path: <a@example.com>\nAuthentication-Results: %s\n"
    b"X-Spam-DNS: unavailable helo=ok sender=null arc=trusted listed=client/bl.test/192.0.2.1\n"
    b"X-Spam-Tag: [SPAM]\nReceived: %s\nFrom: Ann <a@example.com>\nSubject: [SPAM] Hi\n"
    b"Reply-To: b@example.net\nDate: Fri, 1 Jan 2027 10:00:00 +0000\nMessage-ID: <1@example.com>\n"
    b"\nSee http://www.example.net/a?b=c or v1agra\n"
) % (RESULTS, HOP)
PAGE = (
    b"<style>@media screen{div .a,#b{color:hsl(120,50%,50%);font:0/0 a}}</style>"
    b'<body bgcolor=#fff><div><p class=a style="background:rgba(1,2,3,.5);left:-999px">x</p>'
    b'<a href="http://u@192.0.2.1:80/">www.example.com</a><img src=cid:1><font size=0>y</font>'
)
NESTED = (
    b"From: =?utf-8?q?A=C3=A9?= <a@example.com>\nSubject: =?iso-2022-jp?b?GyRCJCIbKEI=?=\n"
    b"Content-Type: multipart/mixed; boundary=b\n\n--b\n"
    b"Content-Type: text/html; charset=utf-7\n\n%s\n--b\n"
    b"Content-Type: application/zip; name*0*=utf-8''a%%2e; name*1=zip\n"
    b"Content-Disposition: attachment\nContent-Transfer-Encoding: base64\n\nUEsDBAo=\n--b\n"
    b"Content-Type: message/rfc822\n\nContent-Transfer-Encoding: quoted-printable\n\na=\n=41\n--b--"
) % PAGE

MIME_WORDS = (
    b"\n|\r\n|\n\n|\n |\n--b\n|\n--b--|\nContent-Type: |multipart/alternative|multipart/related"
    b"|multipart/digest|message/rfc822|text/html|; boundary=|; charset=|; name*=|; filename=|*0*="
    b"|\nContent-Transfer-Encoding: |base64|quoted-printable|=?|?b?|?q?|?=|utf-7|+2AA-|utf-16"
    b"|iso-2022-jp|iso-2022-kr|hz-gb-2312|gbk|big5|euc-kr|shift_jis|\x1b$B|\x1b$)C|\x1b(I|\x1b.J"
    b"|\x1bN|~{|\xef\xbb\xbf|\xe2\x80\x8b|\xc2\xb2|\xc4\xb0|\xd9\xa3|\xf0\x9d\x90\x80|\xc2\xa0"
)
STYLE_WORDS = (
    b"<style>|</style>|<!--|-->|/*|*/|{|}|@media screen{|display:none|opacity:|font-size:|font:"
    b"|color:|background:|rgb(|hsl(|hsl(0,200%,100%)|999|%|px|em|#fff|url(|overflow:hidden|height:"
    b"|scale(0)|!important| style=| class=| id=| hidden|<a href=|</a>|<table>|<td>|<svg>|<math>"
    b"|<template>|<select>|<frameset>|<font color=|<img src=|&#xD800;|&#0;|\xd9\xa3"
)
HOP_WORDS = (
    b"from | by | with | id |(|)|[|]|IPv6:|::ffff:|::1|%1|10.0.0.1|192.0.2.1|helo=|(HELO |ident="
    b'|@|unknown|(Client CN "|" (verified OK))|(Exim|Microsoft|; 1 Jan 2027 10:00 +0000'
)
RESULT_WORDS = (
    b'; |(|)|"|\\|spf=|dkim=|dmarc=|arc=|iprev=|pass|fail|none|temperror| header.d=| header.i=@'
    b"| header.from=| smtp.mailfrom=| smtp.helo=| policy.dmarc=|/1|=?utf-8?q?|mx.test|listed="
)
FIELD_WORDS = (
    b"\nFrom: |\nTo: |\nSubject: |\nDate: |\nReceived: |\nMessage-ID: |\nList-Id: |\nReply-To: "
    b"|\nReturn-Path: |\nAuthentication-Results: |\nX-Spam-Tag: |From |[SPAM]|http://|https://["
    b"|www.|xn--|mailto:|%00|0x7f|:99999|31 Feb 9999|+9999|.exe|.zip|PK\x03\x04|PK\x01\x02"
)
ADDRESS_WORDS = b'<|>|(|)|"|\\|@|,|;|:| |a@b.test|=?utf-8?q?|?=|[|]|\xc3\xbc|\0'
ALL_WORDS = b"|".join((MIME_WORDS, STYLE_WORDS, HOP_WORDS, RESULT_WORDS, FIELD_WORDS))
SESSION = Envelope("a@example.com", ("me@mx.test",), "192.0.2.1", "r.test", "h.test", "1", False)


def mail():
    in_html = b"Content-Type: text/html\n\n"
    pages = [in_html + text for text in (PAGE, *literals("html")) if b"<" in text]
    odd = [text for text in literals("mime", "features", "misspelling") if b"\n" in text]
    return [*samples(), DELIVERED, NESTED, *pages, *odd]


@cache
def strict_pipeline():
    config = Config(
        dns=Dns(enabled=False),
        authentication=Authentication(OWN_ID, ("front.test",)),
        actions=Actions(subject_tag=TAG),
        senders=Senders(("example.org",), ("198.51.100.0/24",)),
        rules=tuple(
            Rule(f"RULE_{number}", "x.y", 1.0, where)
            for number, where in enumerate(("text", "link", "attachment", "header:subject"))
        ),
    )
    return Pipeline(config, load_model(STARTER_PATH), headings=True)


def _check_verdict(verdict):
    assert verdict.unscanned is None  # the pipeline has logged why
    assert math.isfinite(verdict.score)
    assert math.isclose(sum(r.points for r in verdict.reasons), verdict.score, abs_tol=1e-6)


@target(mail, ALL_WORDS)
def scan(data):
    pipeline = strict_pipeline()
    if len(data) % 2:
        verdict = asyncio.run(pipeline.scan(data, SESSION))
    else:
        verdict = pipeline.judge(data, explain=True)
    _check_verdict(verdict)
    "".join([*(reason.text for reason in verdict.reasons), *(verdict.heading or ())[:5]]).encode()
    tag(data, verdict, actions=pipeline.config.actions)


@target(lambda: [*samples(), DELIVERED, NESTED], ALL_WORDS)
def long_scan(data):
    scan(stretched(data, 100_000))


@target(mail, MIME_WORDS)
def mime(data):
    def shape(message):
        return message.fields, [(part.media_type, part.filename) for part in message.parts]

    message = parts.Message(data)
    assert len(message.parts) <= parts.MAX_PARTS
    for part in message.parts:
        assert 0 <= part.start <= part.end <= len(part.raw)
        (part.text(len(data)) + part.filename).encode()
    for name, value in message.fields:
        assert "\n" not in value and "\r" not in value
        message.header(name).encode()
    if b"\r" not in data:
        assert shape(parts.Message(data.replace(b"\n", b"\r\n"))) == shape(message)


@target(lambda: [b"utf-7\n+2AA-", b"iso-2022-jp\n\x1b$B$\x22", *literals("mime")], MIME_WORDS)
def decoding(data):
    label, _, rest = data.partition(b"\n")
    charset, value = label.decode("latin-1"), rest.decode("latin-1")
    codings.decode_text(rest, charset).encode()
    codings.decode_header(value, charset).encode()
    for text in codings.parse_parameters(data.decode("latin-1"))[1].values():
        codings.decode_header(text).encode()
    codings.decode_base64(data)
    assert codings.decode_base64(base64.encodebytes(data)) == data
    assert codings.decode_transfer(binascii.b2a_qp(data, istext=False), "quoted-printable") == data
    codings.as_displayed(data.decode(errors="replace")).encode()


@target(lambda: [PAGE, *literals("html")], STYLE_WORDS)
def html(data):
    page = read_page(data.decode(errors="replace"))
    for text, markup, *_ in filter(None, (page, page.hidden)):
        assert all(line == " ".join(line.split()) != "" for line in text.splitlines())
        "".join([text, *markup.outline, *markup.images, *markup.links]).encode()


@target(lambda: [PAGE, *literals("html")], STYLE_WORDS)
def styles(data):
    """A style may move words to the hidden text, but never makes them vanish."""
    style = re.sub(r'[<>"&]', " ", data.decode(errors="replace"))
    page = read_page(f'<style>{style}</style><p class=a id=b style="{style}">cash')
    assert "cash" in page.text + (page.hidden.text if page.hidden else "")


@target(lambda: [b'"A, (b)" (c) <a@b.test>', *literals("dmarc", "protected")], ADDRESS_WORDS)
def mailbox(data):
    name, address, domain, plain = first_mailbox(data.decode("latin-1"))
    (name + address).encode()
    assert address.endswith(f"@{domain}") if domain else not address
    # No name or comment of the sender's choosing changes whose address it is.
    words = re.sub(rb'["\\\0]', b"", data).decode("latin-1")
    assert first_mailbox(f'"{words}" <a@b.test>')[1:] == ("a@b.test", "b.test", True)
    if plain and domain:
        assert not first_mailbox(data.decode("latin-1") + ", <a@b.test>").plain


@target(lambda: [b'BEGIN:VEVENT\nSUMMARY;a="b:c":Win\\n a\n prize'], b'\n |\\n|\\,|;|:|"|URL')
def invitation(data):
    text = data.decode(errors="replace")
    assert len(invitation_text(text)) <= len(text)


@target(lambda: [HOP, *(b"from " + text for text in literals("received"))], HOP_WORDS)
def received(data):
    hop = parse_received(data.decode("latin-1"))
    assert canonical_address(hop.address) == hop.address
    if hop.public:
        address = ip_address(hop.address)
        assert not (address.is_loopback or address.is_link_local or address.is_unspecified)
    # Whatever one word a client gives as its name, the address is the one that Postfix saw.
    helo = re.sub(rb"[^!-~]|[<>()\\\";@]", b"?", data[:255]) or b"?"
    assert parse_received(HOP.replace(b"h.test", helo).decode()).address == "192.0.2.1"


@target(lambda: [RESULTS, *literals("authresults")], RESULT_WORDS)
def authresults(data):
    def results(found):
        signatures = [one.result for one in found.dkim or ()]
        return found.reverse, found.spf, signatures, found.dmarc, found.dmarc_policy, found.arc

    authserv_id(value := data.decode("latin-1"))
    found = parse_results(value.split("\n"))
    written = format_results(OWN_ID, found)
    assert written.isascii() and authserv_id(written) == OWN_ID
    if len(written) < parts.MAX_FIELD_LENGTH:
        assert results(parse_results([written])) == results(found)


@target(lambda: [DELIVERED], b"|".join((RESULT_WORDS, HOP_WORDS, FIELD_WORDS)))
def stored_evidence(data):
    def recorded(raw):
        message = parts.Message(raw)
        return recorded_by_us(message, trace(message, Envelope(), (), ()), OWN_ID)

    hop = b"Received: %s\n" % HOP
    assert recorded(hop + data) is None  # below a stranger's hop, nothing is believed
    if found := recorded(data):
        written = "".join(f"{name}: {value}\n" for name, value in evidence_fields(OWN_ID, found))
        again = recorded(written.encode("latin-1") + hop)
        assert (again.helo, again.unavailable) == (found.helo, found.unavailable)
        assert again.arc_dmarc_pass == found.arc_dmarc_pass


@target(
    lambda: literals("compare"),
    MIME_WORDS + b"|\nX-Spam-Status: Yes, score=5.0| required=5.0| tests=|x-spam-type=original"
    b"|\nX-Bogosity: Spam|\nX-Rspamd-Action: reject|\nX-Spamd-Result: default: True|\nX-Spam: Yes",
)
def old_verdicts(data):
    message = parts.Message(data)
    marks = read_marks(message)
    assert filter_in_use([marks], 1) in (None, *marks)
    assert as_sent(message) in data
    assert as_sent(message) == data or marks["spamassassin"]


@target(lambda: [b" Hello", b"\n =?utf-8?q?=5BSPAM=5D?= a", b""], MIME_WORDS + b"|[SPAM]")
def subject_tag(data):
    value = re.split(rb"\n(?![ \t])", data)[0]
    tagged = tagged_subject(value, TAG)
    assert tagged.endswith(value.lstrip(b" \t"))
    assert tagged_subject(tagged, TAG) == tagged
    before, after = (parts.Message(b"Subject:%s\n\n" % each) for each in (value, tagged))
    if b"\r" not in value and len(tagged) < parts.MAX_FIELD_LENGTH:
        for message in (before, after):
            forget_tag(message, TAG)
        assert before.fields == after.fields
