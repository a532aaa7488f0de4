"""How the dashboard and the users' page show a From field."""

from markupsafe import Markup

from ..mail.printable import printable


def sender_markup(author: str) -> Markup:
    """The name is set apart, since one that runs from right to left would move the address."""
    name, bracket, address = printable(author).rpartition("<")
    parts = (name.strip(), bracket + address)
    return Markup(" ").join(Markup("<bdi>{}</bdi>").format(part) for part in parts if part)
