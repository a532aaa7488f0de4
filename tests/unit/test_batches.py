import os
import pickle
import random
import resource
import stat
import tracemalloc

import numpy as np
import pytest

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.features.groups import SIZE
from mailsift.features.signals import SIGNAL_SLOTS
from mailsift.learning.training import train
from mailsift.model.scorer import group_sums
from mailsift.model.training import linear, spool, vectors
from mailsift.model.training.archive import ArchiveWriter
from mailsift.model.training.batch import Batch
from mailsift.model.training.corpus import Corpus
from mailsift.model.training.linear import Frequencies, Learner, Line
from mailsift.model.training.vectors import Shelf, Vectors
from tests.support.made_mail import examples


def made_vectors(count):
    """Of all sizes. Some are empty, and some hold signals."""
    rng, signals = np.random.default_rng(0), list(SIGNAL_SLOTS.values())
    return [
        np.union1d(rng.integers(0, SIZE, size), rng.choice(signals, size % 4)).astype(np.uint32)
        for size in rng.choice([0, 1, 7, 2002], count)
    ]


def as_lists(some):
    return [vector.tolist() for vector in some]


@pytest.fixture
def spilling(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "IN_MEMORY", 5000)
    monkeypatch.setattr(vectors, "BATCH_FEATURES", 3000)
    monkeypatch.setattr(vectors, "_CHUNK", 7)
    monkeypatch.setattr(spool, "_LARGE_FILES", str(tmp_path))
    monkeypatch.delenv("TMPDIR", raising=False)


def test_spilling_and_the_size_of_batches_change_nothing(request):
    mail = examples(120, clear=0.15)
    held = train(mail, Config(), from_scratch=True)
    request.getfixturevalue("spilling")
    spilled = train(mail, Config(), from_scratch=True)
    assert np.array_equal(spilled.weights, held.weights)
    assert np.array_equal(spilled.held_out.scores, held.held_out.scores)
    assert spilled.bias == held.bias


@pytest.mark.parametrize("count", [0, 1, 60])
def test_vectors_come_back_in_any_order(spilling, count):
    made = made_vectors(count)
    kept = Vectors.of(made)
    assert as_lists(kept) == as_lists(made) == as_lists(kept[row] for row in range(count))
    rows = np.array(random.Random(0).choices(range(count), k=count), np.intp)
    assert as_lists(kept.part(rows)) == as_lists(made[row] for row in rows)


def test_a_part_travels_to_another_process_without_the_rest(spilling):
    made = made_vectors(100)
    sent = pickle.dumps(Vectors.of(made).part(np.arange(10, 20)))
    assert as_lists(pickle.loads(sent)) == as_lists(made[10:20])
    assert len(sent) < sum(vector.nbytes for vector in made[10:20]) + 5000


def test_each_pass_agrees_with_one_message_at_a_time(spilling):
    made, rows = made_vectors(60), np.arange(60)
    corpus = Corpus(made, rows % 2 == 0, [""] * 60)
    weights = np.random.default_rng(0).standard_normal(SIZE, np.float32)
    scores = [group_sums(weights, vector).sum() + 2 for vector in made]
    assert Line(weights, 2.0).scores(corpus.vectors) == pytest.approx(scores)
    assert np.array_equal(
        corpus.vectors.frequencies(), np.bincount(np.concatenate(made), None, SIZE)
    )
    signals = list(SIGNAL_SLOTS.values())
    assert np.array_equal(corpus.holding(signals), [np.isin(signals, vector) for vector in made])


def test_vectors_past_the_budget_leave_memory(spilling):
    batch = Batch.of([np.arange(50_000, dtype=np.uint32)])
    tracemalloc.start()
    try:
        kept = Vectors.of_batches([batch] * 100)
        assert sum(map(len, kept)) == 100 * 50_000
        assert tracemalloc.get_traced_memory()[1] < 10 * batch.slots.nbytes
    finally:
        tracemalloc.stop()


def test_the_file_is_private_and_goes_with_its_vectors(spilling, tmp_path):
    kept = Vectors.of(made_vectors(60))
    file = kept._shelf._spool._file
    status = os.fstat(file.fileno())
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)
    assert not list(tmp_path.iterdir())
    del kept
    assert file.closed


def test_a_full_disk_is_named(spilling, tmp_path):
    shelf, batch = Shelf(), Batch.of(made_vectors(60))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(MailsiftError, match=f"{tmp_path}: File too large.*TMPDIR"):
            shelf.add(batch)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_solver_gets_no_more_than_its_budget(monkeypatch):
    corpus = Corpus.read(examples(400, clear=0.15), Config())
    sizes = corpus.vectors.sizes()
    monkeypatch.setattr(linear, "_FIRST_ROUND", 100)
    monkeypatch.setattr(linear, "_MOST_KEPT", budget := sizes.sum() // 7)
    mail, rows = (corpus.vectors, corpus.spam), np.arange(400)
    learner = Learner(*mail, np.ones(400), np.ones(SIZE, np.float32), Config(), always=0)
    kept = learner.fit(rows, Frequencies.of(*mail, rows)).mattered
    for members in (kept[corpus.spam[kept]], kept[~corpus.spam[kept]]):
        assert budget - sizes.max() < sizes[members].sum() <= budget


def test_of_much_mail_an_even_sample_is_kept_whole(spilling):
    mail, writer = examples(400), ArchiveWriter(50)
    for example in mail:
        writer.add(example)
    archive = pickle.loads(pickle.dumps(writer.archive()))
    rows = np.flatnonzero(archive.kept())
    assert list(archive.part(rows)) == [mail[row] for row in rows]
    assert (len(rows), set(rows // 100)) == (50, {0, 1, 2, 3})
