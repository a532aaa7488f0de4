"""How our users' own mail is scored, and what of it is plain enough to be tagged."""

from collections.abc import Iterable
from typing import NamedTuple

from ..config.settings import Config, Dns
from ..mail.forwarded import passes_mail_on
from ..mail.values import Envelope, Verdict
from ..model.lessons import likeness_of
from ..pacing import Pace
from ..pipeline import Examined, Pipeline
from ..policy.decision import Learned
from ..policy.habits import Grade, grade_of, plain_from
from .spam_limit import Text

_EVERYWHERE = ("0.0.0.0/0", "::/0")


class Finding(NamedTuple):
    verdict: Verdict
    grade: Grade = "good"
    text: Text | None = None
    fit_to_tag: bool = False  # plain by its score, or by the site's lessons or a wave
    forward: bool = False  # by its own word


class OwnMail:
    """Users write from anywhere, so no client is a stranger. Policy is for incoming mail."""

    def __init__(self, incoming: Pipeline) -> None:
        config = Config(
            trusted_networks=_EVERYWHERE, dns=Dns(enabled=False), limits=incoming.config.limits
        )
        self._own_id = incoming.config.authentication.own_id
        self._usual = Pipeline(config, incoming.model, threshold=incoming.threshold)
        # Lessons and waves lift mail just past the threshold in force, wherever that is.
        self._strict = Pipeline(config, incoming.model, threshold=plain_from(incoming.threshold))

    async def read(
        self, raw: bytes, sender: str | None, learned: Learned, pace: Pace | None = None
    ) -> Finding:
        """Never raises. Of what was `learned`, the site's lessons and waves hold."""
        self._usual.learned = Learned(learned.taught, aliases=learned.aliases)
        examined = await self._usual.study(raw, Envelope(sender), pace)
        if not isinstance(examined, Examined):
            return Finding(examined._replace(own_id=self._own_id))
        verdict = examined.verdict._replace(own_id=self._own_id)
        if not verdict.spam:
            return Finding(verdict)
        grade, wording = grade_of(verdict.score, verdict.threshold), examined.wording()
        forward = passes_mail_on(examined.reading.message)
        if grade == "plain":
            return Finding(verdict, grade, None, True, forward)
        text = Text(wording, likeness_of(wording.sketch(examined.sample), examined.case.author))
        self._strict.learned = self._usual.learned
        strict = self._strict.verdict_of(self._strict.hearing(examined.case, wording), ())
        return Finding(verdict, grade, text, strict.spam, forward)


def is_at_home(config: Config, names: Iterable[str], recipients: Iterable[str]) -> bool:
    """Whether a recipient has no domain, or one of the settings' or of the sender's `names`."""
    ours = {name.rpartition("@")[2] for name in names if "@" in name}
    ours.update(key.domain for key in config.signing.keys)
    ours = {domain.lower() for domain in ours}
    return any("@" not in each or each.rpartition("@")[2] in ours for each in recipients)
