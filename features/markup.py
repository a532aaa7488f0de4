"""HTML: the markup of what the reader sees, and the tricks that hide the rest."""

from ..mail.reading import Reading
from ..mail.views import HIDDEN, MAIN, VERSION, View
from .groups import Sample

FEW_WORDS = 120  # characters of text, below which a message says next to nothing
_LONG_HIDDEN = 400  # letters; honest mail hides a line of preview text


def add_markup(sample: Sample, reading: Reading, view: View) -> None:
    if not view.markup.outline:
        return
    outline, signals = "<".join(view.markup.outline), sample.signals
    sample.texts["HTML"] = outline[:4000].encode()
    others = reading.views if view.name is MAIN else ()
    hidden = "".join([each.text[:2000] for each in others if each.name is HIDDEN])
    if len(hidden) > _LONG_HIDDEN and sum(map(str.isalpha, hidden)) > _LONG_HIDDEN:
        signals["HIDDEN_TEXT"] = ""
    if len(view.text) < FEW_WORDS and view.markup.images:
        signals["IMAGE_ONLY"] = ""
    if not (version := next((each for each in others if each.name is VERSION), None)):
        signals["HTML_ONLY"] = ""
    elif version.novelty > 0.7 and len(version.added or ()) >= 10:
        signals["PARTS_DIFFER"] = ""
    if "<form" in outline or "<script" in outline:
        signals["HTML_FORM"] = ""
