"""The one error type for faults that a user can mend."""


class MailsiftError(Exception):
    """Bad input, a bad file or a bad setting. Its text is one line that names the cause."""
