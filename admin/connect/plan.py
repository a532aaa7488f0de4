"""What `setup --apply` is going to do. Making a plan changes nothing."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Wishes(NamedTuple):
    shadow: bool = False
    recall: bool = False
    digest: bool = False


@dataclass
class Plan:
    found: list[str] = field(default_factory=list)  # sentences, as are the next two
    steps: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # for the admin
    packages: list[str] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)  # ours, by dotted name
    keys: dict[Path, Path] = field(default_factory=dict)  # each copy's source
    units: list[str] = field(default_factory=list)  # to enable and start
    # The files of each program, in the order in which they take effect.
    mailsift: dict[Path, bytes] = field(default_factory=dict)
    dovecot: dict[Path, bytes] = field(default_factory=dict)
    postfix: dict[Path, bytes] = field(default_factory=dict)
    witness: str = ""  # an address that Dovecot must take before Postfix is switched

    @property
    def files(self) -> dict[Path, bytes]:
        return self.mailsift | self.dovecot | self.postfix

    @property
    def is_done(self) -> bool:
        return not (self.files or self.packages or self.units)
