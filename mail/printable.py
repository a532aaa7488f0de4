"""Text from mail, made safe to show in a log or on a terminal."""


def printable(text: str) -> str:
    """The text on one line, with controls, direction marks and undecodable bytes escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
