"""The delivery stage's verdicts: the milter's findings, under each mailbox's own policy.

The message is not scored again. Its words are read only to compare them with lessons, once for all
its mailboxes, and those whom the policy cannot tell apart share one decision.
"""

from collections.abc import Hashable

from ..mail.values import OVERLOADED, Copy, Envelope, Heading, Verdict
from ..pacing import Overloaded, Pace
from ..pipeline import Pipeline
from ..policy.case import unpacked_case
from .seal import seal_key, unseal


async def judge_copies(pipeline: Pipeline, pace: Pace, raw: bytes, envelope: Envelope) -> Verdict:
    """A verdict that has `copies`, one for each recipient, or else says why there are none."""
    if (seal := unseal(seal_key(pipeline.config.state_dir), envelope, raw)) is None:
        return pipeline.failed("unsealed")
    heading = Heading(seal.key)
    audiences = pipeline.learned.aliases.audiences(envelope.recipients, seal.sent_to)
    if seal.unscanned:
        verdicts = [pipeline.failed(seal.unscanned)._replace(heading=heading)] * len(audiences)
    else:
        case, sent = unpacked_case(seal.case), envelope._replace(recipients=seal.sent_to)
        heading = heading._replace(arrival=case.arrival)
        try:
            wording = await pipeline.wording_of(raw, sent, case.evidence, pace)
        except Overloaded:
            return pipeline.failed(OVERLOADED)
        hearing, verdicts = pipeline.hearing(case, wording), []
        decided: dict[Hashable, Verdict] = {}
        for audience in audiences:
            if (alike := tuple(map(hearing.particulars, audience))) not in decided:
                decided[alike] = pipeline.verdict_of(hearing, audience)._replace(heading=heading)
            verdicts.append(decided[alike])
    copies = tuple(
        Copy(audience[0].address, tuple(each.aliases for each in audience), seal.sent_to, verdict)
        for audience, verdict in zip(audiences, verdicts, strict=True)
    )
    return verdicts[0]._replace(copies=copies)
