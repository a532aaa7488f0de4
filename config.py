"""Typed settings, and the reading of the TOML file that holds them."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Positive = Annotated[float, Meta(gt=0, le=1e6)]


class Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One table of the file."""


class Decision(Table, frozen=True):
    threshold: Literal["auto"] | float = "auto"
    false_positive_cost: Positive = 9.0
    miss_cost: dict[str, Positive] = field(default_factory=lambda: {"adult": 10.0})

    def cost_of_error(self, spam: bool, category: str = "") -> float:
        """What it costs to get a message of this class and category wrong."""
        return self.miss_cost.get(category, 1.0) if spam else self.false_positive_cost


class Features(Table, frozen=True):
    """What `train` reads from a message. A model keeps the values that it was trained with."""

    routing: bool = True
    body: bool = True
    misspelling: bool = True
    punctuation: bool = True
    html: bool = True
    links: bool = True
    attachments: bool = True
    stemming: bool = False
    case: bool = False
    word_pairs: bool = True
    char_ngrams: bool = True
    vocabulary: Annotated[int, Meta(ge=0, le=50_000)] = 0


class Training(Table, frozen=True):
    learner: Literal["fusion", "svm", "logistic"] = "fusion"
    regularisation: Positive = 1.0


class Proxy(Table, frozen=True):
    listen: str = "127.0.0.1:10025"
    relay: str = "127.0.0.1:10026"
    timeout: Positive = 60.0  # seconds for each reply of the next hop


class Limits(Table, frozen=True):
    message_size: Annotated[int, Meta(ge=1024)] = 128 * 1024 * 1024
    scan_time: Positive = 10.0


class Config(Table, frozen=True):
    state_dir: str = "state"
    model: str | None = None
    allow: tuple[str, ...] = ("127.0.0.0/8", "::1")
    trusted_networks: tuple[str, ...] = ()
    decision: Decision = Decision()
    features: Features = Features()
    training: Training = Training()
    proxy: Proxy = Proxy()
    limits: Limits = Limits()

    @property
    def model_path(self) -> Path:
        return Path(self.model) if self.model else Path(self.state_dir, "model.safetensors")
