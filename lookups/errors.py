"""The failure of a lookup, kept apart from the answer "there is no such record"."""


class LookupFailed(Exception):
    """No answer: a time-out, SERVFAIL or the like. It is no evidence either way."""
