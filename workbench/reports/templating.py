"""Templates in which mail stays text: all is escaped, and controls are spelled out."""

import re

import jinja2
from markupsafe import Markup, escape

from ...mail.printable import printable
from .words import counted


def text_environment(package: str) -> jinja2.Environment:
    """It has the filters `counted`, as in `3 | counted("lesson")`, and `with_code`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "with_code": _with_code}
    return environment


def _shown(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(str(value))


def _with_code(text: str) -> Markup:
    """A sentence that was written for a terminal, with what stands in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))
