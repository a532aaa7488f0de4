"""The words of the digest and of the user's page, in each language.

A language is a TOML file of names and sentences, called by its code. What it lacks is English.
"""

import functools
import re
import tomllib
from datetime import datetime
from pathlib import Path
from string import Template

from ..config.settings import Config
from ..errors import MailsiftError

_SHIPPED = Path(__file__).with_name("words")


class Words:
    def __init__(self, code: str, sentences: dict[str, str]) -> None:
        self.code, self._sentences = code, sentences

    def __call__(self, name: str, **values: object) -> str:
        """A sentence with a `count` of 1 may have a form of its own, named with `_one`."""
        if values.get("count") == 1 and f"{name}_one" in self._sentences:
            name += "_one"
        return Template(self._sentences[name]).safe_substitute(values)

    def moment(self, time: float) -> str:
        return datetime.fromtimestamp(time).strftime(self._sentences["moment"])


class Languages:
    """The shipped ones, and those in `digest.translations`, which go first."""

    def __init__(self, config: Config) -> None:
        own = config.digest.translations
        if own and not Path(own).is_dir():
            raise MailsiftError(f"digest.translations: {own} is no folder")
        found: dict[str, dict[str, str]] = {}
        for folder in (_SHIPPED, *([Path(own)] if own else [])):
            for file in sorted(path for path in folder.iterdir() if path.suffix.lower() == ".toml"):
                found.setdefault(file.stem.lower(), {}).update(_read(file, file.stat().st_mtime_ns))
        self.all = {code: Words(code, found["en"] | each) for code, each in sorted(found.items())}
        if (usual := config.digest.language.lower()) not in self.all:
            raise MailsiftError(f"digest.language: there are only {', '.join(self.all)}")
        self._usual = self.all[usual]

    def first_of(self, *wishes: str) -> Words:
        """Each is a code, or a list of them as in Accept-Language."""
        codes = re.findall(r"[a-z]{2,3}(?:-[a-z]+)?", " ".join(wishes).lower())
        known = (self.all.get(code) or self.all.get(code.partition("-")[0]) for code in codes)
        return next(filter(None, known), self._usual)


@functools.lru_cache(maxsize=64)
def _read(file: Path, _changed: int) -> dict[str, str]:
    try:
        sentences = tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise MailsiftError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise MailsiftError(f"{file}: {error}") from None
    english = _SHIPPED / "en.toml"
    for name, sentence in sentences.items():
        known = file == english or name.removesuffix("_one") in _read(english, 0)
        if not (known and isinstance(sentence, str)):
            raise MailsiftError(f"{file}: {name} is not one of the sentences in {english}")
    return sentences
