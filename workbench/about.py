"""What a report describes, in words: the model, the mail and the costs."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..config.settings import Decision
from ..sources.labelled import LabelledMail

if TYPE_CHECKING:
    from ..model.scorer import Model


class About(NamedTuple):
    model: str
    mail: str
    costs: str


def about(model: str, mail: LabelledMail | None, decision: Decision) -> About:
    """Without `mail`, the figures come from the model's held-out scores."""
    misses = [f"{cost:g} if it is {kind}" for kind, cost in decision.miss_cost.items()]
    costs = f"a tagged good message costs {decision.false_positive_cost:g}; a missed spam 1"
    return About(
        model,
        " ".join(mail_arguments(mail)) if mail else "the held-out scores in the model file",
        ", or ".join([costs, *misses]),
    )


def stored_model(model: "Model", path: Path) -> str:
    if model.starter:
        return "the starter model"
    return f"{path}, trained {model.created} on {model.ham:,} ham and {model.spam:,} spam"


def new_model(from_scratch: bool) -> str:
    way = "from scratch" if from_scratch else "with the shipped examples"
    return f"trained for this report on the older mail, {way}"


def mail_arguments(mail: LabelledMail) -> list[str]:
    """The command-line arguments that name this mail."""
    named = {
        "--index": mail.indexes,
        "--ham": mail.ham,
        "--spam": mail.spam,
        "--mailbox": mail.mailboxes,
        "--doveadm-user": mail.dovecot_users,
    }
    return [
        word for option, values in named.items() for one in values for word in (option, str(one))
    ]
