"""The model file: one safetensors file, with its description as JSON in the metadata.

Only the weights that are not zero are kept: `gaps` holds the distance from each one's slot to the
one before, and `weights` its points. A checksum covers the arrays. Nothing in a file is executed.
"""

import os
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ..config.settings import Config, Features
from ..errors import MailsiftError
from ..features.groups import FEATURE_VERSION, OLDEST_FEATURE_VERSION, SIZE
from .scorer import HeldOut, Model, Weights
from .seen import Seen

FORMAT_VERSION = 1
STARTER_PATH = Path(__file__).with_name("starter.safetensors")

_KEY = "mailsift"
_LONGEST_GAP = 255
_TYPES = {
    "gaps": np.uint8,
    "weights": np.float16,
    "held_out.scores": np.float64,
    "held_out.spam": np.uint8,
    "held_out.categories": np.uint32,
}
_SEEN_TYPES = {"seen.keys": np.uint64, "seen.scores": np.float64}  # both, or neither

Arrays = dict[str, NDArray[Any]]


class StaleModelError(MailsiftError):
    """The model is whole, but its features are those of another release."""


class MissingModelError(StaleModelError):
    """A model was put in force here, and its file is gone. Retraining rebuilds this one too."""


class _Versions(msgspec.Struct):
    format: int
    feature_version: int


class _Description(_Versions):
    features: Features
    bias: float
    ham: int
    spam: int
    created: str
    starter: bool
    categories: list[str]
    checksum: int


def _types_of(arrays: Arrays) -> dict[str, Any]:
    seen = _SEEN_TYPES | ({"seen.bare": np.float64} if "seen.bare" in arrays else {})
    return {**_TYPES, **seen} if arrays.keys() & seen else _TYPES


def _checksum(arrays: Arrays) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


def stored(weights: NDArray[np.floating]) -> Weights:
    """The weights at the precision of the file, so that saving a model changes no score."""
    # The sum turns -0 into the 0 that loading gives, or the model's digest would change.
    return weights.astype(np.float16).astype(np.float32) + np.float32(0)


def dump_model(model: Model) -> bytes:
    kept = model.weights != 0
    kept[::_LONGEST_GAP] = True  # so that every gap fits in a byte
    slots = np.flatnonzero(kept)
    categories, numbers = np.unique(model.held_out.categories, return_inverse=True)
    values: Arrays = {
        "gaps": np.diff(slots, prepend=0),
        "weights": model.weights[slots],
        "held_out.scores": model.held_out.scores,
        "held_out.spam": model.held_out.spam,
        "held_out.categories": numbers,
    }
    if model.seen is not None:
        values |= {"seen.keys": model.seen.keys, "seen.scores": model.seen.scores}
        values["seen.bare"] = model.seen.bare
    arrays = {name: values[name].astype(dtype) for name, dtype in _types_of(values).items()}
    description = _Description(
        FORMAT_VERSION,
        FEATURE_VERSION,
        model.features,
        model.bias,
        model.ham,
        model.spam,
        model.created,
        model.starter,
        categories.tolist(),
        _checksum(arrays),
    )
    return safetensors.numpy.save(arrays, {_KEY: msgspec.json.encode(description).decode()})


def load_model(path: Path) -> Model:
    """Read a model. A file that is not a whole model of a known format is a MailsiftError."""
    try:
        # Read at once, not mapped: the file may be cut short under us.
        return parse_model(path.read_bytes())
    except OSError as error:
        raise MailsiftError(f"cannot read the model {path}: {error.strerror}") from None
    except MailsiftError as error:
        raise type(error)(f"the model {path} {error}") from None


def previous_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def witness_path(config: Config) -> Path:
    """An empty file, which says that a model was once put in force under this path."""
    return Path(config.state_dir, f".trained-{zlib.crc32(bytes(config.model_path)):08x}")


def load_or_starter(config: Config) -> Model:
    """The starter model stands in only if there is surely no such file, and never was."""
    path = config.model_path
    try:
        path.lstat()
    except FileNotFoundError:
        if os.path.exists(previous_path(path)) or os.path.exists(witness_path(config)):
            raise MissingModelError(
                f"the trained model {path} is missing: restore it, rebuild it with "
                "`mailsift retrain`, or do without it: `mailsift rollback --starter`"
            ) from None
        return load_model(STARTER_PATH)
    except OSError:
        pass  # a model that we may not read is an error, which load_model names
    return load_model(path)


def parse_model(data: bytes) -> Model:
    if len(data) > 8 and data[8:9] != b"{":
        raise MailsiftError("is not a mailsift model: it is no safetensors file")
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise MailsiftError(f"is truncated or damaged ({error})") from None
    header = msgspec.json.decode(data[8 : 8 + int.from_bytes(data[:8], "little")])
    if (text := (header.get("__metadata__") or {}).get(_KEY)) is None:
        raise MailsiftError("is not a mailsift model: another program wrote it")
    try:
        _check_versions(msgspec.json.decode(text, type=_Versions))
        return _build(msgspec.json.decode(text, type=_Description), arrays)
    except (msgspec.DecodeError, KeyError, IndexError, ValueError) as error:
        raise MailsiftError(f"is damaged ({error})") from None


def _check_versions(versions: _Versions) -> None:
    if versions.format > FORMAT_VERSION:
        raise MailsiftError(
            f"has format {versions.format}, newer than this release reads ({FORMAT_VERSION}): "
            "upgrade mailsift, or train again"
        )
    if not OLDEST_FEATURE_VERSION <= versions.feature_version <= FEATURE_VERSION:
        raise StaleModelError(
            f"was trained on features of version {versions.feature_version}, "
            f"and this release has {FEATURE_VERSION}: run `mailsift retrain`, or train again"
        )


def _check_shapes(arrays: Arrays) -> None:
    """The checksum covers the bytes of the arrays, but not what the header says they are."""
    for name, dtype in _types_of(arrays).items():
        if arrays[name].dtype != dtype or arrays[name].ndim != 1:
            raise ValueError(f"its array {name} has the wrong type or shape")
    held_out = {len(arrays[name]) for name in _TYPES if name.startswith("held_out.")}
    if len(held_out) > 1 or len(arrays["gaps"]) != len(arrays["weights"]):
        raise ValueError("its arrays differ in length")
    if (keys := arrays.get("seen.keys")) is not None and (
        any(len(arrays[name]) != len(keys) for name in arrays if name.startswith("seen."))
        or (keys[1:] <= keys[:-1]).any()
    ):
        raise ValueError("its list of messages is out of order")


def _build(description: _Description, arrays: Arrays) -> Model:
    if _checksum(arrays) != description.checksum:
        raise ValueError("its checksum is wrong")
    _check_shapes(arrays)
    if not all(np.isfinite(arrays[name]).all() for name in ("weights", "held_out.scores")):
        raise ValueError("it holds numbers that are not finite")
    weights = np.zeros(SIZE, np.float32)
    weights[arrays["gaps"].cumsum(dtype=np.int64)] = arrays["weights"]
    held_out = HeldOut(
        arrays["held_out.scores"],
        arrays["held_out.spam"].astype(bool),
        [description.categories[number] for number in arrays["held_out.categories"].tolist()],
    )
    return Model(
        weights,
        description.bias,
        description.features,
        held_out,
        description.ham,
        description.spam,
        description.created,
        description.starter,
        _seen_in(arrays) if "seen.keys" in arrays else None,
    )


def _seen_in(arrays: Arrays) -> Seen:
    scores = arrays["seen.scores"]
    return Seen(arrays["seen.keys"], scores, arrays.get("seen.bare", scores))
