"""A message and its envelope in, a verdict out. Every entrance goes through here."""

import logging
import math

from .config import Config
from .features.extract import sample_of
from .features.groups import vectorise
from .mail.values import Envelope, Reason, Verdict
from .model.explain import explain as reasons_for
from .model.file import STARTER_PATH, load_model
from .model.scale import GTUBE_SCORE, probability_of
from .model.scorer import Model
from .model.threshold import choose_threshold

log = logging.getLogger(__name__)

NO_ENVELOPE = Envelope()


def open_model(config: Config) -> Model:
    """The trained model, or the starter model until there is one."""
    try:
        config.model_path.lstat()
    except FileNotFoundError:
        return load_model(STARTER_PATH)
    except OSError:
        pass  # a model that we may not read is an error, which load_model names
    return load_model(config.model_path)


class Pipeline:
    """One model under one set of settings. It never changes; a reload makes another."""

    def __init__(self, config: Config, model: Model) -> None:
        self.config = config
        self.model = model
        self.threshold = choose_threshold(model.held_out, config.decision)

    def judge(self, raw: bytes, envelope: Envelope = NO_ENVELOPE, explain: bool = False) -> Verdict:
        """Never raises. With `explain`, the reasons quote the message."""
        try:
            return self._judge(raw, envelope, explain)
        except Exception:
            log.exception("scoring failed; the message goes on unscanned")
            return Verdict.failed("error", self.threshold)

    async def scan(self, raw: bytes, envelope: Envelope) -> Verdict:
        return self.judge(raw, envelope)

    def _judge(self, raw: bytes, envelope: Envelope, explain: bool) -> Verdict:
        sample = sample_of(raw, envelope, self.model.features, self.config)
        if sample.test_spam:
            points = max(GTUBE_SCORE, self.threshold)
            reasons = [Reason("GTUBE", points, "the standard test string for spam filters")]
        else:
            reasons = reasons_for(self.model, sample, vectorise(sample), explain)
        reasons.sort(key=lambda reason: -abs(reason.points))
        score = math.fsum(reason.points for reason in reasons)
        spam = score >= self.threshold
        return Verdict(spam, score, probability_of(score), self.threshold, tuple(reasons))
