"""Signals: the features that have a name, so that a verdict can cite them in plain words.

All are learned like any other feature. Most also have starting points, which stand in for
experience while there is little mail, and which training on local mail then moves.
"""

from typing import NamedTuple

from .groups import slots_of


class Signal(NamedTuple):
    meaning: str
    start: float = 0.0


SIGNALS = {
    # Routing
    "NO_REVERSE_NAME": Signal("the sending server has no reverse name", 0.4),
    "DYNAMIC_NAME": Signal("the sending server's name looks like a home connection", 0.7),
    "HELO_MISMATCH": Signal("the sending server's greeting names another domain than its own", 0.2),
    "HELO_NOT_A_HOST": Signal("the sending server's greeting is not a host name", 0.5),
    "DIRECT_DELIVERY": Signal("the message came straight from the sender, with no earlier hop"),
    "BROKEN_CHAIN": Signal("a Received line does not join up with the next", 0.2),
    "FORGED_HOP": Signal("a Received line names an address that cannot exist", 0.5),
    "CLOCK_JUMP": Signal("time runs backward along the route", 0.3),
    "LONG_DELAY": Signal("the message was held up for hours on its way"),
    "BAD_DATE": Signal("the Date is missing or impossible", 0.7),
    "REPLY_TO_ELSEWHERE": Signal("replies go to another domain than the sender's"),
    "REPLY_TO_FREEMAIL": Signal("replies go to a free mailbox that is not the sender's", 0.5),
    "RETURN_PATH_ELSEWHERE": Signal("the envelope sender is in another domain than From"),
    "MESSAGE_ID_ELSEWHERE": Signal("the Message-ID is from another domain than From"),
    "NAME_POSES_AS_ADDRESS": Signal("the sender's name poses as another address", 1.0),
    "NAME_POSES_AS_BRAND": Signal("the sender's name claims a brand that its domain is not", 2.0),
    "LOOKALIKE_SENDER": Signal("the sender's domain imitates a well-known one", 2.0),
    "NO_SENDER": Signal("From holds no address", 0.5),
    "FROM_IS_TO": Signal("the message claims to come from its own recipient", 0.2),
    "NO_VISIBLE_RECIPIENT": Signal("To holds no address", 0.2),
    "MANY_RECIPIENTS": Signal("the message names many recipients"),
    "FALSE_REPLY": Signal("the subject says Re: but the message answers nothing", 0.2),
    "EARLIER_NO_REVERSE_NAME": Signal("the host before the relay has no reverse name", 0.2),
    "EARLIER_DYNAMIC_NAME": Signal("the host before the relay looks like a home connection", 0.3),
    "EARLIER_HELO_NOT_A_HOST": Signal("the host before the relay gave no host name", 0.2),
    "FREEMAIL_FROM_ELSEWHERE": Signal("a free mailbox's address did not pass its provider", 0.5),
    "URGENT": Signal("the message is marked urgent", 0.3),
    "SENT_FROM_HOME": Signal("a server in the sender's own domain sent it", -0.7),
    "SENT_BY_ENVELOPE_DOMAIN": Signal("a server in the envelope sender's domain sent it", -0.3),
    "IS_REPLY": Signal("the message answers another", -0.5),
    # Misspelling
    "DISGUISED_WORD": Signal("a word is misspelled on purpose", 1.0),
    "DISGUISED_TEXT": Signal("many words are misspelled on purpose", 4.0),
    # Punctuation
    "SUBJECT_CAPITALS": Signal("the subject is in capitals", 0.5),
    "SUBJECT_EXCLAIMS": Signal("the subject exclaims"),
    "SUBJECT_CURRENCY": Signal("the subject names money"),
    "SUBJECT_EMOJI": Signal("the subject has emoji"),
    "SUBJECT_GAP": Signal("the subject has a long run of spaces", 0.7),
    "TEXT_CAPITALS": Signal("much of the text is in capitals", 0.3),
    "TEXT_EXCLAIMS": Signal("the text is dense with exclamation marks", 0.2),
    "TEXT_CURRENCY": Signal("the text is dense with currency signs"),
    "TEXT_EMOJI": Signal("the text has many emoji"),
    "PUNCTUATION_RUN": Signal("there are runs such as !!! or $$$", 0.2),
    "QUOTES_MAIL": Signal("the text quotes an earlier message", -0.3),
    # HTML
    "HIDDEN_TEXT": Signal("the HTML hides a long text from the reader", 1.0),
    "IMAGE_ONLY": Signal("the message is an image with hardly any words", 0.5),
    "PARTS_DIFFER": Signal("the plain part says something other than the HTML", 0.3),
    "HTML_ONLY": Signal("the HTML has no plain alternative"),
    "HTML_FORM": Signal("the HTML holds a form or a script"),
    # Links
    "LINK_TEXT_MISMATCH": Signal("a link shows one site and leads to another", 0.7),
    "LINK_LOOKALIKE": Signal("a link's domain imitates a well-known one", 2.0),
    "LINK_SHORTENED": Signal("a link hides behind a shortener"),
    "LINK_TO_ADDRESS": Signal("a link leads to a bare IP address", 0.7),
    "LINK_WITH_USER": Signal("a link puts a false host before an @", 1.0),
    "LINK_ELSEWHERE": Signal("no link leads to the sender's own domain"),
    "LINK_HOME": Signal("a link leads to the sender's own domain", -0.5),
    "LINK_ONLY": Signal("the message is a link with hardly any words", 0.2),
    # Attachments
    "ATTACHED_PROGRAM": Signal("an attachment can run code", 2.0),
    "ATTACHED_PAGE": Signal("an attachment is a web page"),
    "ATTACHED_ARCHIVE": Signal("an attachment is an archive"),
    "ATTACHMENT_DISGUISED": Signal("an attachment's name hides its real type", 3.0),
    "ATTACHMENT_ONLY": Signal("the message is an attachment with hardly any words"),
    # DNS and authentication
    "REVERSE_NAME_UNCONFIRMED": Signal("no reverse name leads back to the sending server", 1.0),
    "HELO_UNKNOWN": Signal("the name in the server's greeting is not in DNS", 0.5),
    "SENDER_DOMAIN_MISSING": Signal("the envelope sender's domain has no mail server", 2.5),
    "SENDER_DOMAIN_NULL_MX": Signal("the envelope sender's domain says that it takes no mail", 2.0),
    "SPF_PASS": Signal("SPF allows the server to send for the domain", -0.2),
    "SPF_FAIL": Signal("SPF forbids the server to send for the domain", 2.0),
    "SPF_SOFTFAIL": Signal("SPF doubts that the server may send for the domain", 1.0),
    "SPF_NONE": Signal("the domain has no SPF record", 0.5),
    "SPF_BROKEN": Signal("the domain's SPF record is invalid", 0.3),
    "DKIM_PASS": Signal("a DKIM signature is valid", -0.2),
    "FROM_AUTHENTICATED": Signal("SPF, DKIM or a trusted forwarder vouches for From", -0.7),
    "DMARC_FAIL": Signal("DMARC fails, and the domain asks for no action", 1.0),
    "DMARC_ENFORCED_FAIL": Signal("DMARC fails, and the domain disowns such mail", 3.0),
    "CLIENT_BLOCKLISTED": Signal("the sending server is listed as a source of spam", 6.0),
    "CLIENT_SHOULD_NOT_SEND": Signal("the sender's address is listed as no mail server", 3.0),
    "CLIENT_ALLOWLISTED": Signal("the sending server is listed as trustworthy", -2.0),
    "LINK_BLOCKLISTED": Signal("a link's domain is listed", 5.0),
    # Limits
    "PAST_SCAN_LIMIT": Signal("the message is padded past what the filter reads", 4.0),
}
SIGNAL_SLOTS: dict[str, int] = dict(
    zip(SIGNALS, slots_of("SIGNALS", [name.encode() for name in SIGNALS]).tolist(), strict=True)
)
