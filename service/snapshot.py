"""The settings and the model in force, as the supervisor hands them to its workers.

A snapshot is a file in memory: the weights, then the rest as JSON. Each worker maps it read-only,
so the weights exist once however many workers there are, and no worker reads a file on disk that
may have gone bad since the supervisor checked it.
"""

import ctypes
import json
import mmap
import os
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from ..config.settings import Config, Features
from ..features.groups import SIZE
from ..model.scorer import NO_HELD_OUT, Model
from ..pipeline import Pipeline
from ..policy.recipients import with_thresholds_chosen

_MFD_CLOEXEC = 1


class Snapshot(NamedTuple):
    config: Config
    model: Model
    threshold: float


class _Rest(msgspec.Struct):
    config: Config
    threshold: float
    bias: float
    features: Features
    about: tuple[int, int, str, bool]


def _memory_file(name: bytes) -> int:
    """A Python that is built to run on old systems, as the package's is, has no os.memfd_create."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return descriptor


def write_snapshot(pipeline: Pipeline) -> BinaryIO:
    """The pipeline gives up its own copy of the weights for those in the file."""
    model = pipeline.model
    about = (model.ham, model.spam, model.created, model.starter)
    config = with_thresholds_chosen(pipeline.config, model.held_out)
    rest = _Rest(config, float(pipeline.threshold), model.bias, model.features, about)
    file = os.fdopen(_memory_file(b"mailsift-model"), "wb")
    file.write(model.weights.data)
    # Not msgspec's encoder, which refuses a path that is not UTF-8.
    file.write(json.dumps(msgspec.to_builtins(rest)).encode())
    file.flush()
    pipeline.model = replace(model, weights=read_snapshot(os.dup(file.fileno())).model.weights)
    return file


def read_snapshot(descriptor: int) -> Snapshot:
    """Map the snapshot, and close the descriptor."""
    with open(descriptor, "rb") as file:
        memory = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    weights = np.frombuffer(memory, np.float32, SIZE)
    rest = msgspec.convert(json.loads(memory[weights.nbytes :]), _Rest)
    # The held-out scores serve only to choose thresholds, which the supervisor has done.
    model = Model(weights, rest.bias, rest.features, NO_HELD_OUT, *rest.about)
    return Snapshot(rest.config, model, rest.threshold)
