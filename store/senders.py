"""What the store knows of one address in From. No question reads more than the latest rows."""

from .correspondents import ADDRESS
from .database import Store
from .engine import Row

_LATEST = "ORDER BY id DESC LIMIT 200"


def passed(store: Store, address: str) -> dict[str, bytes]:
    """The likeness of each of its messages that was judged good, by key."""
    query = f"SELECT key, likeness, verdict FROM journal WHERE address = ? {_LATEST}"
    rows = store.rows(query, address)
    return {key: likeness for key, likeness, verdict in rows if verdict == "ham" and likeness}


def filed_as_good(store: Store, address: str) -> set[str]:
    """The keys of its messages that were rescued, or given to training as good."""
    query = "SELECT key FROM {} WHERE address = ? AND spam = 0 " + _LATEST
    tables = ("samples", "lessons")
    return {key for table in tables for (key,) in store.rows(query.format(table), address)}


def reports(store: Store, address: str) -> list[Row]:
    query = f"SELECT key, user, subject FROM lessons WHERE address = ? AND spam = 1 {_LATEST}"
    return store.rows(query, address)


def is_correspondent(store: Store, address: str) -> bool:
    """Whether any user has written to it."""
    query = "SELECT 1 FROM correspondents WHERE value = ? AND kind = ? LIMIT 1"
    return bool(store.rows(query, address, ADDRESS.name))
