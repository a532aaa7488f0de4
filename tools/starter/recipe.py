"""From the public and the synthetic mail to the examples that ship, and the starter model.

All of the mail is fitted once, to find the messages that matter. The signs of a sender's
reputation get their points beside scores from fits that had not seen the message's source.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mailsift.config.settings import Config
from mailsift.features.groups import Sample, Slots, group_of, vectorise
from mailsift.model.scorer import Floats, Model
from mailsift.model.training.batch import Bools
from mailsift.model.training.corpus import Corpus
from mailsift.model.training.fit import cross_fit, fit_together, held_out
from mailsift.model.training.gains import EXAMPLE_GAINS, gains_for
from mailsift.model.training.labels import weigh_labels
from mailsift.model.training.linear import POINTS, Frequencies, Learner
from mailsift.model.training.shipped import Shipped, blanked, no_examples
from tools.starter import reputation
from tools.starter.as_sent import as_sent
from tools.starter.sources import SOURCES, choose, example_sample
from tools.starter.synthetic import generate
from tools.starter.unfamiliar import closing_sample, everyday_sample, unfamiliar_samples

SYNTHETIC = "synthetic"
SYNTHETIC_MESSAGES = 2000
SYNTHETIC_WEIGHT = 0.5
LEAST_MESSAGES = 3  # a feature of fewer messages is dropped: it could point to one of them
_ORDINARY = 700  # messages of each class
_OUTDATED = "classic-train"  # it is no picture of today's mail
_EXCERPTED, _EXCERPT_WEIGHT = (
    300,
    0.3,
)  # messages of a source; what a piece of one counts as


class Row(NamedTuple):
    source: str
    vector: Slots
    spam: bool
    weight: float
    excerpt: bool = False


def _with_header(sample: Sample, donor: Sample) -> Sample:
    """Only good mail comes without a header, and having one must not become a sign of spam."""
    if "HEADERS" not in sample.texts:
        sample.texts |= {name: donor.texts[name] for name in ("SENDER", "HEADERS")}
        names = [token for token in donor.tokens["IDENTITY"] if not token.startswith(b"link:")]
        sample.tokens["IDENTITY"] = sample.tokens.get("IDENTITY", []) + names
        sample.tokens["STRUCTURE"] = donor.tokens["STRUCTURE"]
    return sample


def training_rows(folder: Path, config: Config, synthetic: int = SYNTHETIC_MESSAGES) -> list[Row]:
    rng = random.Random(0)
    written = [
        (example_sample(raw.replace(b"\r\n", b"\n"), SYNTHETIC, rng, config), spam)
        for raw, spam in generate(synthetic)
    ]
    rows = [Row(SYNTHETIC, vectorise(sample), spam, SYNTHETIC_WEIGHT) for sample, spam in written]
    donors = [sample for sample, spam in written if not spam]
    for name in SOURCES:
        for sample, *about in _samples(folder, name, config):
            rows.append(Row(name, vectorise(_with_header(sample, rng.choice(donors))), *about))
    return rows


def _samples(folder: Path, name: str, config: Config) -> Iterator[tuple[Sample, bool, float, bool]]:
    rng, source, mail = random.Random(name), SOURCES[name], choose(folder, name)
    for raw, spam in mail:
        weight = source.spam_weight if spam else source.ham_weight
        yield example_sample(raw, name, rng, config), spam, weight, False
    ham = [as_sent(raw, rng) for raw, spam in mail if not spam][:_EXCERPTED]
    excerpts = [sample for raw in ham for sample in closing_sample(raw, rng, config)]
    junk = [as_sent(raw, rng) for raw, spam in mail if spam][:_EXCERPTED]
    excerpts += (sample for raw in junk for sample in everyday_sample(raw, config))
    for sample in (*excerpts, *unfamiliar_samples(ham[: source.notes], rng, config)):
        yield sample, False, _EXCERPT_WEIGHT, True


def examples_from(rows: list[Row], config: Config) -> Shipped:
    sources, spam = np.array([row.source for row in rows]), np.array([row.spam for row in rows])
    corpus = Corpus([row.vector for row in rows], spam, [""] * len(rows))
    # A campaign of a hundred copies counts as ten messages.
    shares = 1 / np.sqrt(np.bincount(corpus.originals())[corpus.originals()])
    weights = shares * [row.weight for row in rows]
    folds = np.array([SOURCES[name].fold if name in SOURCES else -1 for name in sources])
    real = (folds >= 0) & ~np.array([row.excerpt for row in rows])

    everything = np.arange(len(rows))
    seen = Frequencies.of(corpus.vectors, spam, everything)
    common = seen.in_all()[0] >= LEAST_MESSAGES
    gains = gains_for(0, config.features) * common
    learner = Learner(corpus.vectors, spam, weights, gains, config, always=len(rows))
    whole = learner.fit(everything, seen)
    matters = np.where(spam, 1, -1) * whole.line.scores(corpus.vectors) < POINTS["svm"]

    signals = no_examples().signal_weights()
    heard = real & np.isin(sources, reputation.SOURCES)
    mail = corpus.part(np.flatnonzero(heard))
    unseen = held_out(cross_fit(learner, whole, folds, everything[:0]), mail.vectors, folds[heard])
    unseen += mail.vectors.products(signals)
    for slot, points in reputation.fit(mail, unseen, shares[heard], sources[heard]):
        signals[slot] += points

    ordinary = _drawn(spam, weights * (real & (sources != _OUTDATED)))
    kept = np.flatnonzero(matters | ordinary)
    read = [
        np.concatenate([group_of(rows[row].vector, name) for name in EXAMPLE_GAINS])
        for row in kept.tolist()
    ]
    slots = np.flatnonzero(signals).astype(np.uint32)
    return Shipped(
        blanked(read, common),
        spam[kept],
        (weights * matters)[kept],
        ordinary[kept],
        folds[kept],
        corpus.vectors.part(kept).products(signals),
        slots,
        signals[slots].astype(float),
    )


def _drawn(spam: Bools, weights: Floats) -> Bools:
    """Messages of each class, each with a chance that goes by its weight."""
    lots = weights / np.random.default_rng(0).random(len(spam))
    drawn = np.zeros(len(spam), bool)
    for members in (spam, ~spam):
        drawn[np.argsort(-lots * members)[:_ORDINARY]] = True
    return drawn & (weights > 0)


def starter_from(examples: Shipped, config: Config) -> Model:
    """The one fit, with no mail of a site."""
    nothing = Corpus([], np.zeros(0, bool), [])
    model = fit_together(examples, nothing, weigh_labels(nothing, np.zeros(0), False), config).model
    fitted = examples.spam[examples.weights > 0]
    return replace(model, starter=True, ham=int((~fitted).sum()), spam=int(fitted.sum()))
