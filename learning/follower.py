"""Hands a pipeline what the store has learned, and reads again only what has changed."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from ..model.authors import hashed
from ..model.lessons import SITE, Layer, Taught
from ..pipeline import Pipeline
from ..policy.aliases import Aliases
from ..policy.bombs import Bombs
from ..policy.correspondents import Correspondents
from ..policy.decision import Learned
from ..policy.senders import OwnLists
from ..store import acquaintances, aliases, correspondents, effects, people
from ..store.database import Store, StoreError
from ..store.secret import secret_of
from .effects import as_records, basis_of, fit_lacking

T = TypeVar("T")

TABLE_SHARE = 0.02  # of the time, at most, goes to reading each table that mail keeps changing


class _Read(NamedTuple):
    """A layer, with the effects that it is of and their revision."""

    layer: Layer = Layer()
    of: effects.Selection | None = None
    revision: tuple[int, int] = (0, 0)

    def anew(self, store: Store, of: effects.Selection, steps: bool = True) -> "_Read":
        count, last = revision = effects.revision(store, of)
        if (of, revision) == self[1:]:
            return self
        if of == self.of:
            added = effects.between(store, of, self.revision[1], last)
            if len(self.layer.marks) + len(added) == count:
                return _Read(self.layer.plus(as_records(added), steps), of, revision)
        whole = as_records(effects.between(store, of, 0, last))
        return _Read(Layer().plus(whole, steps), of, (len(whole), last))


class _Table(Generic[T]):
    """One that is read whole when it has changed. The larger it is, the less often."""

    def __init__(
        self, revision: Callable[[Store], object], read: Callable[[Store], T], empty: T
    ) -> None:
        self._revision, self._read, self._value = revision, read, empty
        self._seen: Any = None
        self._due = 0.0

    def anew(self, store: Store, prompt: bool = False) -> T:
        if (began := time.monotonic()) >= self._due or prompt:
            if (latest := self._revision(store)) != self._seen:
                self._value, self._seen = self._read(store), latest
            self._due = began + (time.monotonic() - began) / TABLE_SHARE
        return self._value


def _read_bombs(store: Store) -> Bombs:
    mailboxes = [mailbox for _, mailbox in acquaintances.bombs(store)]
    return Bombs(
        {each: [row[0] for row in acquaintances.known_to(store, each)] for each in mailboxes}
    )


class Follower:
    """For one thread, while another may be scoring. A `prompt` one never lags behind."""

    def __init__(self, prompt: bool = False) -> None:
        self._prompt = prompt
        self._forget(None)

    def _forget(self, source: tuple[Store, int] | None) -> None:
        self._source = source
        self._owners: dict[str, _Read] = {}
        self._recent = _Read()
        self._taught: Taught | None = None
        self._seen: tuple[int, int] | None = None
        self._names: dict[int, str] = {}
        self._secret = b""
        self._lists = _Table(
            people.entries_revision, lambda s: OwnLists(people.all_entries(s)), OwnLists()
        )
        self._bombs = _Table(acquaintances.bombs, _read_bombs, Bombs())
        self._aliases = _Table(aliases.revision, lambda s: Aliases(aliases.entries(s)), Aliases())
        self._correspondents = _Table(
            correspondents.revision,
            lambda store: Correspondents(correspondents.entries(store)),
            Correspondents(),
        )

    def follow(self, pipeline: Pipeline, store: Store, only: Collection[str] | None = None) -> None:
        """All users' lessons, or `only` those that count for these. Raises StoreError."""
        basis = basis_of(pipeline.model.features)
        if new := self._source != (store, basis):
            self._forget((store, basis))
        if new or only is None:
            with contextlib.suppress(StoreError):  # a full disk must not cost the other lessons
                fit_lacking(store, pipeline.model, pipeline.config)
                self._secret = self._secret or secret_of(store)
        known = self._aliases.anew(store, self._prompt)
        if only is not None:
            owners = {SITE, *only}.union(*map(known.members, only))
            self._owners = {name: self._owners[name] for name in self._owners.keys() & owners}
            self._read(store, basis, owners)
        elif (now := effects.revision(store, effects.of_all(basis))) != self._seen:
            self._read(store, basis, effects.owners_after(store, basis, (self._seen or (0, 0))[1]))
            if sum(read.revision[0] for read in self._owners.values()) != now[0]:  # some have gone
                left = effects.revisions(store, basis)
                changed = [o for o, read in self._owners.items() if left.get(o) != read.revision]
                self._read(store, basis, changed)
            self._seen = now
        noted = pipeline.config.learning.correspondents
        written_to = self._correspondents.anew(store) if noted else Learned().correspondents
        bombs, lists = self._bombs.anew(store, prompt=True), self._lists.anew(store, self._prompt)
        pipeline.learned = Learned(self._taught, written_to, known, bombs, self._secret, lists)

    def unlearn(self, pipeline: Pipeline) -> None:
        """The store is gone, and so is what it taught."""
        self._forget(None)
        pipeline.learned = Learned()

    def _read(self, store: Store, basis: int, owners: Iterable[str]) -> None:
        for owner in owners:
            read = self._owners.pop(owner, _Read()).anew(store, effects.of_owner(basis, owner))
            if len(read.layer.marks):
                self._owners[owner] = read
        before, of_late = self._recent, effects.of_late(store, basis)
        self._recent = before.anew(store, of_late, steps=False)
        if (
            self._recent is not before
            and {*self._recent.layer.marks["owner"].tolist()} - self._names.keys()
        ):
            self._names = {hashed(name): name for name in effects.owners_of(store, of_late)}
        layers = {owner: read.layer for owner, read in self._owners.items()}
        self._taught = (
            Taught(layers, self._recent.layer, self._names)
            if layers or self._recent.revision[0]
            else None
        )
