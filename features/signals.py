"""Signals: the features that have a name, so that a verdict can cite them in plain words.

All are learned like any other feature. `model.points` has the points that they start with.
"""

from .groups import Sample, Slots, group_of, slots_of

# These are features in pairs as well.
_PAIRED = {
    # Routing
    "NO_REVERSE_NAME": "the sending server has no reverse name",
    "DYNAMIC_NAME": "the sending server's name looks like a home connection",
    "HELO_MISMATCH": "the sending server's greeting names another domain than its own",
    "HELO_NOT_A_HOST": "the sending server's greeting is not a host name",
    "DIRECT_DELIVERY": "the message came straight from the sender, with no earlier hop",
    "BROKEN_CHAIN": "a Received line does not join up with the next",
    "FORGED_HOP": "a Received line names an address that cannot exist",
    "CLOCK_JUMP": "time runs backward along the route",
    "LONG_DELAY": "the message was held up for hours on its way",
    "BAD_DATE": "the Date is missing or impossible",
    "REPLY_TO_ELSEWHERE": "replies go to another domain than the sender's",
    "REPLY_TO_FREEMAIL": "replies go to a free mailbox that is not the sender's",
    "RETURN_PATH_ELSEWHERE": "the envelope sender is in another domain than From",
    "MESSAGE_ID_ELSEWHERE": "the Message-ID is from another domain than From",
    "NAME_POSES_AS_ADDRESS": "the sender's name poses as another address",
    "NAME_POSES_AS_BRAND": "the sender's name claims a brand that its domain is not",
    "LOOKALIKE_SENDER": "the sender's domain imitates a well-known one",
    "NO_SENDER": "From holds no address",
    "FROM_IS_TO": "the message claims to come from its own recipient",
    "NO_VISIBLE_RECIPIENT": "To holds no address",
    "MANY_RECIPIENTS": "the message names many recipients",
    "FALSE_REPLY": "the subject says Re: but the message answers nothing",
    # Misspelling
    "DISGUISED_WORD": "a word is misspelled on purpose",
    "DISGUISED_TEXT": "many words are misspelled on purpose",
    # Punctuation
    "SUBJECT_CAPITALS": "the subject is in capitals",
    "SUBJECT_EXCLAIMS": "the subject exclaims",
    "SUBJECT_CURRENCY": "the subject names money",
    "SUBJECT_EMOJI": "the subject has emoji",
    "SUBJECT_GAP": "the subject has a long run of spaces",
    "TEXT_CAPITALS": "much of the text is in capitals",
    "TEXT_EXCLAIMS": "the text is dense with exclamation marks",
    "TEXT_CURRENCY": "the text is dense with currency signs",
    "TEXT_EMOJI": "the text has many emoji",
    "PUNCTUATION_RUN": "there are runs such as !!! or $$$",
    # HTML
    "HIDDEN_TEXT": "the HTML hides a long text from the reader",
    "IMAGE_ONLY": "the message is an image with hardly any words",
    "PARTS_DIFFER": "the plain part says something other than the HTML",
    "HTML_ONLY": "the HTML has no plain alternative",
    "HTML_FORM": "the HTML holds a form or a script",
    # Links
    "LINK_TEXT_MISMATCH": "a link shows one site and leads to another",
    "LINK_LOOKALIKE": "a link's domain imitates a well-known one",
    "LINK_SHORTENED": "a link hides behind a shortener",
    "LINK_TO_ADDRESS": "a link leads to a bare IP address",
    "LINK_WITH_USER": "a link puts a false host before an @",
    "LINK_ELSEWHERE": "no link leads to the sender's own domain",
    "LINK_HOME": "a link leads to the sender's own domain",
    "LINK_ONLY": "the message is a link with hardly any words",
    # Attachments
    "ATTACHED_PROGRAM": "an attachment can run code",
    "ATTACHED_PAGE": "an attachment is a web page",
    "ATTACHED_ARCHIVE": "an attachment is an archive",
    "ATTACHMENT_DISGUISED": "an attachment's name hides its real type",
    "ATTACHMENT_ONLY": "the message is an attachment with hardly any words",
    # Limits
    "PAST_SCAN_LIMIT": "the message is padded past what the filter reads",
}
PAIRED = frozenset(_PAIRED)
SIGNALS = _PAIRED | {
    # Origin, replies and files
    "EARLIER_NO_REVERSE_NAME": "the host before the relay has no reverse name",
    "EARLIER_DYNAMIC_NAME": "the host before the relay looks like a home connection",
    "EARLIER_HELO_NOT_A_HOST": "the host before the relay gave no host name",
    "FREEMAIL_FROM_ELSEWHERE": "a free mailbox's address did not pass its provider",
    "URGENT": "the message is marked urgent",
    "SENT_FROM_HOME": "a server in the sender's own domain sent it",
    "SENT_BY_ENVELOPE_DOMAIN": "a server in the envelope sender's domain sent it",
    "IS_REPLY": "the message answers another",
    "OWN_DOMAIN_FORGED": "a stranger's server sent it under the recipient's own domain",
    "OWN_DOMAIN_UNVOUCHED": "it names the recipient's own domain, and nothing vouches for that",
    "BOUNCE_NEVER_SENT": "it is a bounce of mail that did not come from this site",
    "FALSE_ADDRESS": "From holds no address, but something that looks like one",
    "QUOTES_MAIL": "the text quotes an earlier message",
    "PROGRAM_POSES_AS_DOCUMENT": "a program poses as a document or a picture",
    "PAGE_POSES_AS_DOCUMENT": "an attached web page poses as a document",
    "ATTACHED_SCRIPT_PAGE": "an attached page or picture is hardly more than a script",
    "ARCHIVE_ENCRYPTED": "an attached archive needs a password",
    # Reputation
    "NAME_FITS_DOMAIN": "the sender's name fits its domain",
    "NAME_UNLIKE_DOMAIN": "the sender's name does not fit its domain",
    "NAME_UNLIKE_ADDRESS": "the sender's name has nothing to do with the address",
    "NAME_BORROWED": "the sender's name holds that of a well-known site, which it is not",
    "KNOWN_SENDER_VERIFIED": "a well-known domain has signed its own mail",
    "KNOWN_SENDER_UNVERIFIED": "a well-known domain seems to have signed, which was not checked",
    "SENDER_ABUSED_SUFFIX": "the sender's top-level domain is much used for spam",
    "SENDER_FREE_HOSTING": "the sender's domain is one that anyone can have for free",
    "NAME_DECORATED": "the sender's name is dressed up with odd signs",
    "MAILBOX_RUN_ON": "the sender's address opens with a very long run of letters",
    "SENDER_UNMENTIONED": "the message never mentions the domain that sent it",
    "LINK_ABUSED_SUFFIX": "a link's top-level domain is much used for spam",
    "LINK_FREE_HOSTING": "a link leads to free hosting",
    "LINK_NO_KNOWN_SITE": "no link leads to a well-known site",
    # DNS and authentication
    "REVERSE_NAME_UNCONFIRMED": "no reverse name leads back to the sending server",
    "HELO_UNKNOWN": "the name in the server's greeting is not in DNS",
    "SENDER_DOMAIN_MISSING": "the envelope sender's domain has no mail server",
    "SENDER_DOMAIN_NULL_MX": "the envelope sender's domain says that it takes no mail",
    "SPF_PASS": "SPF allows the server to send for the domain",
    "SPF_FAIL": "SPF forbids the server to send for the domain",
    "SPF_SOFTFAIL": "SPF doubts that the server may send for the domain",
    "SPF_NONE": "the domain has no SPF record",
    "SPF_BROKEN": "the domain's SPF record is invalid",
    "DKIM_PASS": "a DKIM signature is valid",
    "FROM_AUTHENTICATED": "SPF, DKIM or a trusted forwarder vouches for From",
    "SERVICE_MAIL_RELAYED": "a service wrote it to another, and a third party passed it on",
    "DMARC_FAIL": "DMARC fails, and the domain asks for no action",
    "DMARC_ENFORCED_FAIL": "DMARC fails, and the domain disowns such mail",
    "CLIENT_BLOCKLISTED": "the sending server is listed as a source of spam",
    "CLIENT_SHOULD_NOT_SEND": "the sender's address is listed as no mail server",
    "CLIENT_ALLOWLISTED": "the sending server is listed as trustworthy",
    "LINK_BLOCKLISTED": "a link's domain is listed",
}
KINDS_OF_MAIL = ("personal", "list", "bulk")
# These have a second feature for each kind of mail, whose points add to their own.
BY_KIND = (
    "NAME_FITS_DOMAIN",
    "NAME_UNLIKE_ADDRESS",
    "NAME_BORROWED",
    "NAME_POSES_AS_BRAND",
    "KNOWN_SENDER_VERIFIED",
    "SENDER_ABUSED_SUFFIX",
    "SENDER_FREE_HOSTING",
    "SENDER_UNMENTIONED",
    "NAME_DECORATED",
    "MAILBOX_RUN_ON",
    "NAME_UNLIKE_DOMAIN",
    "LINK_ABUSED_SUFFIX",
    "LINK_FREE_HOSTING",
    "LINK_NO_KNOWN_SITE",
)


def features_of(name: str, kind: str) -> tuple[str, ...]:
    """What stands for a signal in mail of this kind: keys of SIGNAL_SLOTS."""
    return (name, f"{name}@{kind}") if kind and name in BY_KIND else (name,)


_ALL = [*dict.fromkeys(f for name in SIGNALS for k in KINDS_OF_MAIL for f in features_of(name, k))]
SIGNAL_SLOTS: dict[str, int] = dict(
    zip(_ALL, slots_of("SIGNALS", [name.encode() for name in _ALL]).tolist(), strict=True)
)
_IN_SLOT = {slot: feature.partition("@") for feature, slot in SIGNAL_SLOTS.items()}


def signals_in(vector: Slots) -> Sample:
    """Of the sample that gave this vector, as much as names its reasons."""
    found = [_IN_SLOT[slot] for slot in group_of(vector, "SIGNALS").tolist()]
    kind = max((kind for _, _, kind in found), default="")
    return Sample(signals={name: "" for name, _, _ in found}, kind=kind)
