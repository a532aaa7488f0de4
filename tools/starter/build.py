"""Rebuild the examples and the starter model from mail that bench.corpora has unpacked.

python -m tools.starter.build --mail DIR [--out FILE] [--without SET...]
"""

import argparse
import sys
from pathlib import Path

from mailsift.config.settings import Config
from mailsift.errors import MailsiftError
from mailsift.model.file import STARTER_PATH, dump_model
from mailsift.model.training.shipped import EXAMPLES_PATH, save_examples
from tools.starter.recipe import Row, examples_from, starter_from, training_rows
from tools.starter.sources import SOURCES


def build(rows: list[Row], without: list[str], out: Path) -> str:
    """Writes the model, and the examples beside it."""
    examples = examples_from([row for row in rows if row.source not in without], Config())
    save_examples(beside := out.with_name(EXAMPLES_PATH.name), examples)
    out.write_bytes(dump_model(model := starter_from(examples, Config())))
    sizes = [f"{path}, {path.stat().st_size / 1e6:.1f} MB" for path in (out, beside)]
    return f"{model.ham} ham and {model.spam} spam: {'; '.join(sizes)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mail", type=Path, required=True, help="the folder of unpacked sets")
    parser.add_argument("--out", type=Path, default=STARTER_PATH, help="the model file to write")
    parser.add_argument("--without", nargs="+", default=[], choices=SOURCES, metavar="SET")
    options = parser.parse_args()
    print(build(training_rows(options.mail, Config()), options.without, options.out))


if __name__ == "__main__":
    try:
        main()
    except (MailsiftError, OSError) as error:
        sys.exit(str(error))
