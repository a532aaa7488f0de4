"""The scale of scores: 5.0 is odds of 9 to 1 that a message is spam, and a point doubles them."""

import math

USUAL_THRESHOLD, USUAL_ODDS = 5.0, 9.0
EVEN = USUAL_THRESHOLD - math.log2(
    USUAL_ODDS
)  # the score of a message that is as likely spam as not
POINTS_PER_LOGIT = 1 / math.log(2)


def score_of_odds(odds: float) -> float:
    return EVEN + math.log2(odds)


def probability_of(score: float) -> float:
    return 0.5 + 0.5 * math.tanh((score - EVEN) / POINTS_PER_LOGIT / 2)
