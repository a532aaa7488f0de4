"""The checksums by which the history knows a model again, and what it was trained on."""

import msgspec

from ..config.settings import Config
from ..model.file import STARTER_PATH
from ..model.scorer import Model
from ..store.database import Store
from ..store.history import training_revision
from ..store.serialise import checksum_of


def basis_of(store: Store, config: Config, last_lesson: int) -> str:
    """Changes with anything that would make a retrain up to this lesson come out otherwise."""
    settings = (
        config.features,
        config.training,
        config.decision,
        checksum_of(STARTER_PATH.read_bytes()),
    )
    return checksum_of(msgspec.json.encode([*training_revision(store, last_lesson), *settings]))


def digest_of(model: Model) -> str:
    return checksum_of(model.weights.data)
