"""Replays labelled mail through the learning that serves real mail, in a store that is thrown away.

One user reports each of the filter's mistakes, as a move into or out of Junk would.
"""

import random
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..config.settings import Config
from ..learning.follower import Follower
from ..learning.retrain import refit
from ..learning.teacher import Teacher
from ..learning.traffic import BATCH, Traffic
from ..mail.values import Envelope, Example
from ..model.scorer import Model
from ..pipeline import Examined, Pipeline, open_model
from ..store.database import Store

USER = "(replay)"


def replay(
    mail: Iterable[Example],
    config: Config,
    model: Model,
    late: int = 0,
    wrong: float = 0.0,
    night: int = 0,
    soon: int = 0,
) -> Iterator[tuple[Example, Examined | None, Pipeline]]:
    """Each message, judged before its class is known, and the pipeline as it then is.

    A report comes `late` by so many messages, and this share of reports is `wrong`. After every
    `night` messages comes the nightly run, which reads the mail as the user has filed it. After
    every `soon` messages, the model is fitted again if there are new lessons.
    """
    due: deque[tuple[int, bytes, bool]] = deque()
    filed: list[Example] = []
    dice, traffic, follower = random.Random(0), Traffic(), Follower()
    with tempfile.TemporaryDirectory(prefix="mailsift-") as folder, Store(folder) as store:
        config = replace(config, state_dir=folder, store=None, model=None)
        pipeline = Pipeline(config, model, on_scored=traffic.note)
        teacher = Teacher(store, pipeline)
        for number, example in enumerate(mail):
            nightly = night and number % night == 0
            if number and (nightly or (soon and number % soon == 0)):
                # The latest mail lies where the filter put it, and is no label yet.
                labels = len(filed) - late if nightly else 0
                ready, filed = filed[:labels], filed[labels:]
                if refit(store, config, ready).event == "retrained":
                    pipeline = Pipeline(config, open_model(config), on_scored=traffic.note)
                    teacher = Teacher(store, pipeline)
                    follower.follow(pipeline, store)
            while due and due[0][0] <= number:
                teacher.teach(*due.popleft()[1:], USER, "replay")
                follower.follow(pipeline, store)
            examined = pipeline.examine(example.raw, Envelope(recipients=(USER,)))
            if examined and examined.verdict.spam != example.spam:
                due.append((number + late, example.raw, example.spam ^ (dice.random() < wrong)))
            if night:
                filed.append(example)
            if len(traffic.waiting) == BATCH or number % BATCH == 0:
                traffic.save(store)
            yield example, examined, pipeline
