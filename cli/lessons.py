"""The lessons, for a command that scores mail and may not be allowed to read the store."""

import os
from collections.abc import Collection, Sequence

import click

from ..learning.audiences import audience_for
from ..learning.follower import Follower
from ..mail.printable import printable
from ..mail.reading import Reading
from ..pipeline import Pipeline
from ..policy.users import Audience, users_in
from ..store.database import DEADLINE, Store, StoreError, store_path


class Lessons:
    """Hands a pipeline those that it needs. Without a store, or if that fails, it has none."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._follower = pipeline, Follower()
        self._store: Store | None = None
        self._taken: set[str] | None = None

    def __enter__(self) -> "Lessons":
        config = self._pipeline.config
        if config.store or os.access(store_path(config.state_dir), os.R_OK):
            try:
                self._store = Store(config.store_place, 0.2, DEADLINE)
            except StoreError as error:
                self._give_up(error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._store:
            self._store.close()
        self._store = None

    def take(self, users: Collection[str]) -> None:
        """The site's lessons and these users', besides those that it has."""
        if self._store and (self._taken is None or not self._taken.issuperset(users)):
            self._taken = {*(self._taken or ()), *users}
            try:
                self._follower.follow(self._pipeline, self._store, self._taken)
            except StoreError as error:
                self._give_up(error)

    def audiences(self, users: Sequence[str], reading: Reading) -> list[Audience]:
        """How a stored message reached each of these users. Their lessons are taken."""
        self.take(())
        aliases = self._pipeline.learned.aliases
        try:
            found = [audience_for(user, reading, aliases, self._store) for user in users]
        except StoreError as error:
            self._give_up(error)
            return self.audiences(users, reading)
        self.take(users_in(sum(found, ())))
        return found

    def _give_up(self, error: StoreError) -> None:
        click.echo(f"mailsift: scoring without lessons: {printable(str(error))}", err=True)
        self.__exit__()
