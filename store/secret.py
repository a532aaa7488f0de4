"""The site's secret, by which it knows its own mail and links. All nodes of a store share it."""

import secrets

from .database import Store


def secret_in(store: Store) -> bytes:
    """Empty if none has been needed yet."""
    return next((bytes(row[0]) for row in store.rows("SELECT value FROM secret")), b"")


def secret_of(store: Store) -> bytes:
    """It is made if there is none."""
    if not secret_in(store):
        with store.writing() as db:
            query = "INSERT INTO secret (id, value) VALUES (1, ?) ON CONFLICT DO NOTHING"
            db.execute(query, [secrets.token_bytes(32)])
    return secret_in(store)
