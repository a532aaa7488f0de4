"""Judge the starter's recipe on each real source, with the sources of its fold left out.

python -m tools.starter.validate --mail DIR [SOURCE...]

The source's mail is scored as it was delivered, unmasked, at the default threshold.
Synthetic mail is always trained on and never judged.
"""

import argparse
import random
import sys
from functools import cache
from pathlib import Path

import numpy as np

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.pipeline import Pipeline
from tools.starter.recipe import SYNTHETIC_MESSAGES, examples_from, starter_from, training_rows
from tools.starter.sources import SOURCES, read_source

MOST_JUDGED = 1000  # messages of a source


def _share(tagged: np.ndarray) -> str:
    return f"{tagged.sum():,} of {len(tagged):,} ({tagged.mean():.1%})" if len(tagged) else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mail", type=Path, required=True, help="the folder of unpacked sets")
    parser.add_argument("--synthetic", type=int, default=SYNTHETIC_MESSAGES, metavar="MESSAGES")
    parser.add_argument("sources", nargs="*", default=list(SOURCES), help="by default, all")
    options, config = parser.parse_args(), Config()
    if unknown := set(options.sources) - set(SOURCES):
        parser.error(f"{min(unknown)} is none of {', '.join(SOURCES)}")
    rows = training_rows(options.mail, config, options.synthetic)
    print("| Left out | Ham tagged | Spam caught |\n|---|---|---|")

    @cache
    def without(fold: int) -> Pipeline:
        left_out = {name for name, source in SOURCES.items() if source.fold == fold}
        examples = examples_from([row for row in rows if row.source not in left_out], config)
        return Pipeline(config, starter_from(examples, config))

    for name in options.sources:
        mail = list(read_source(options.mail, name))
        mail = random.Random(0).sample(mail, min(MOST_JUDGED, len(mail)))
        judge = without(SOURCES[name].fold).judge
        tagged = np.array([judge(raw).spam for raw, _ in mail])
        spam = np.array([spam for _, spam in mail])
        print(f"| `{name}` | {_share(tagged[~spam])} | {_share(tagged[spam])} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (MailsiftError, OSError) as error:
        sys.exit(str(error))
