"""Which header fields hold a spam filter's opinion, ours or another's. All begin with "X-"."""

import re

SHADOW_PREFIX = "X-Mailsift-"

# X-Spam-Prev-* is no verdict: it is where SpamAssassin saves a field that it rewrote.
_VERDICT = re.compile(
    rb"x-(?:spam|spam[-_](?!prev-).*|bogosity|spamd-(?:result|bar)|rspamd-(?:score|action))",
    re.IGNORECASE,
)
_FILTER = re.compile(
    rb"x-.*?(?:spam|bogosity|amavis|barracuda|forefront|ms-exchange|mailscanner|virus|crm114)",
    re.IGNORECASE,
)


def is_verdict_header(name: bytes) -> bool:
    """Whether Sieve rules or mail clients may act on this field, so that tagging removes it."""
    return _VERDICT.fullmatch(name.strip()) is not None


def is_filter_header(name: bytes) -> bool:
    """Whether any filter left this field, so that it must not be a feature. Includes verdicts."""
    return _FILTER.match(name.strip()) is not None or is_shadow_header(name)


def is_shadow_header(name: bytes) -> bool:
    """Whether this is one of the names that our verdict has in shadow mode."""
    return name.lower().startswith(SHADOW_PREFIX.lower().encode())
