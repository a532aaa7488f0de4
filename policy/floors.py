"""Signs that are near-certain. Each lifts a score to the floor, however innocent the words are."""

from collections.abc import Mapping

from ..features.signals import SIGNALS
from ..mail.values import Reason, total_points
from ..model.points import FLOOR

_FROM_ANYONE = ("PROGRAM_POSES_AS_DOCUMENT", "OWN_DOMAIN_FORGED", "BOUNCE_NEVER_SENT")
# Colleagues and correspondents do send each other macros and scripts, and their machines write
# odd addresses.
_FROM_STRANGERS = (*_FROM_ANYONE, "ATTACHED_PROGRAM", "ATTACHED_SCRIPT_PAGE", "FALSE_ADDRESS")


def near_certain(signals: Mapping[str, str]) -> dict[str, str]:
    return {name: signals[name] for name in _FROM_STRANGERS if name in signals}


def with_floor(
    reasons: list[Reason], signals: Mapping[str, str], stranger: bool, quote: bool
) -> list[Reason]:
    """What is lacking goes to the reason of the first such sign among the `signals`."""
    sign = next(filter(signals.__contains__, _FROM_STRANGERS if stranger else _FROM_ANYONE), None)
    if sign is None or total_points(reasons) >= FLOOR:
        return reasons
    others = [reason for reason in reasons if reason.name != sign]
    example = f": {signals[sign][:80]}" if quote and signals[sign] else ""
    return [*others, Reason(sign, FLOOR - total_points(others), SIGNALS[sign] + example)]
