"""Folding the lines that SMTP cannot carry."""

from hypothesis import given
from hypothesis import strategies as st

from mailsift.mail.long_lines import LONGEST_LINE, folded

PIECES = [b" ", b"\t", b"\r\n", b"\n", b"a" * 997, b"word " * 150, "é".encode() * 499, b"x", b":"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join)


def longest(text):
    return max(map(len, text.replace(b"\r\n", b"\n").split(b"\n")))


@given(TEXTS)
def test_only_long_lines_change_and_only_by_white_space(text):
    short = folded(text)
    assert longest(short) <= LONGEST_LINE
    assert (short is text) == (longest(text) <= LONGEST_LINE)
    assert "".join(short.decode().split()) == "".join(text.decode().split())


def test_a_field_with_spaces_unfolds_to_what_it_was():
    field = b"References:" + b" <0123456789@example.org>" * 200
    assert folded(field).replace(b"\r\n", b"") == field


def test_a_line_without_spaces_is_broken_as_postfix_breaks_it():
    assert folded(b"a" * 2000) == b"\r\n ".join([b"a" * 998, b"a" * 997, b"a" * 5])
