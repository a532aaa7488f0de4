"""From the masked public mail and the synthetic mail to a small, cautious model."""

import dataclasses
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mailsift.config import Config
from mailsift.features.extract import sample_of
from mailsift.features.groups import Slots, vectorise
from mailsift.features.signals import SIGNAL_SLOTS, SIGNALS
from mailsift.mail.values import Envelope
from mailsift.model.corpus import Corpus
from mailsift.model.file import stored
from mailsift.model.scorer import HeldOut, Model
from mailsift.model.threshold import choose_threshold
from mailsift.model.training import fit_model
from sources import SOURCES, choose, masked_sample
from synthetic import generate

SYNTHETIC = "synthetic"
SYNTHETIC_MESSAGES = 3000
CAUTION = 1.0  # points taken off every score
THRESHOLD = 5.0
LEAST_MESSAGES = 3  # a feature of fewer messages is dropped: it could point to one of them
MOST_WEIGHTS = 1_300_000  # at 3 bytes each


class Row(NamedTuple):
    source: str
    vector: Slots
    spam: bool


def training_rows(folder: Path, config: Config) -> list[Row]:
    rows = []
    for name in SOURCES:
        rng = random.Random(name)
        for raw, spam in choose(folder, name):
            rows.append(Row(name, vectorise(masked_sample(raw, name, rng, config)), spam))
    return rows + synthetic_rows(config)


def synthetic_rows(config: Config) -> list[Row]:
    return [
        Row(SYNTHETIC, vectorise(sample_of(raw, Envelope(), config.features, config)), spam)
        for raw, spam in generate(SYNTHETIC_MESSAGES)
    ]


def _weight(row: Row) -> float:
    if row.source == SYNTHETIC:
        return 1.0
    return SOURCES[row.source].spam_weight if row.spam else SOURCES[row.source].ham_weight


def _cautious(held_out: HeldOut, config: Config) -> HeldOut:
    """The held-out scores, with spam made just so rare that the threshold of least cost is 5.

    A lower bias is the belief that spam is rarer than in the training mail. With all the spam
    left in, the automatic threshold would follow the scores down and undo the caution.
    """
    draws = np.random.default_rng(0).random(len(held_out.spam))

    def thinned(share: float) -> HeldOut:
        kept = np.where(held_out.spam, draws < share, draws < 1 / share)
        return HeldOut(held_out.scores[kept] - CAUTION, held_out.spam[kept], [""] * kept.sum())

    return min(
        map(thinned, np.geomspace(50, 0.002, 150)),
        key=lambda scores: abs(choose_threshold(scores, config.decision) - THRESHOLD),
    )


def fit_starter(rows: list[Row], config: Config) -> Model:
    corpus = Corpus(
        [row.vector for row in rows], np.array([row.spam for row in rows]), [""] * len(rows)
    )
    originals = corpus.originals()
    # A campaign of a hundred copies counts as ten messages.
    corpus.importance = np.array([*map(_weight, rows)]) / np.sqrt(np.bincount(originals))[originals]
    # Held out as a whole, the synthetic ham looks like spam and flattens the scale of scores.
    folds = [
        number % 3 if row.source == SYNTHETIC else SOURCES[row.source].fold
        for number, row in enumerate(rows)
    ]
    model = fit_model(corpus, config, folds=np.array(folds))

    weights = model.weights.copy()
    weights[corpus.frequencies(np.arange(len(rows))) < LEAST_MESSAGES] = 0
    weights[np.argsort(-np.abs(weights), kind="stable")[MOST_WEIGHTS:]] = 0
    for name, slot in SIGNAL_SLOTS.items():
        if start := SIGNALS[name].start:
            weights[slot] = max(model.weights[slot], start)
    return dataclasses.replace(
        model,
        weights=stored(weights),
        bias=model.bias - CAUTION,
        held_out=_cautious(model.held_out, config),
        starter=True,
    )
