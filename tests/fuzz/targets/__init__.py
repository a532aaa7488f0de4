"""The targets of tests.fuzz. Each takes any bytes, and raises if a property does not hold.

They need no atheris, so the tests run them too.
"""

from . import archives, files, lookups, messages, protocols, rspamd, signatures
from .target import TARGETS

__all__ = [
    "TARGETS",
    "archives",
    "files",
    "lookups",
    "messages",
    "protocols",
    "rspamd",
    "signatures",
]
