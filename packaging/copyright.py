"""Prints the package's copyright file, from what is bundled with the Python that runs this.

The argument is the conda-meta folder of the environment from which that Python was taken.
"""

import json
import re
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

HOME = Path(sys.prefix).resolve()
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
CODE = {".py", ".pyc", ".pyi", ".so"}
INTRODUCTION = """\
mailsift is under the MIT licence. This package also holds data, a Python and libraries by others,
under their own terms. They are listed here, and the notices that they came with follow.

The libraries are unchanged, except that tests and unused modules are left out. Their source is
published with them, under the name and version given, on PyPI or conda-forge. Each is a separate
file or folder in /usr/lib/mailsift, which you may replace. The texts of the GPL, LGPL, MPL and
Apache licences are also in /usr/share/common-licenses.
"""


class Part(NamedTuple):
    name: str
    licence: str
    notices: dict[str, str]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def is_bundled(name: str) -> bool:
    path = (HOME / name).resolve()
    return "site-packages" not in name and path.is_relative_to(HOME) and path.is_file()


def conda_parts(records: Path) -> Iterator[Part]:
    for path in sorted(records.glob("*.json")):
        record = json.loads(read(path))
        if any(map(is_bundled, record["files"])):
            folder = Path(record["extracted_package_dir"], "info/licenses")
            notices = {
                each.name: read(each) for each in sorted(folder.rglob("*")) if each.is_file()
            }
            name = f"{record['name']} {record['version']} (conda-forge)"
            yield Part(name, record["license"], notices)


def wheel_part(wheel: Distribution) -> Part:
    notices = {
        str(each): read(path)
        for each in wheel.files or ()
        if LICENCE_FILE.search("/".join(each.parts[1:])) and each.suffix not in CODE
        if (path := Path(str(each.locate()))).is_file()
    }
    stated = (wheel.metadata.get("License") or "").strip().removeprefix("UNKNOWN")
    if "\n" in stated:  # the whole text, where a name belongs
        notices, stated = notices or {"METADATA": stated}, ""
    classifiers = wheel.metadata.get_all("Classifier", [])
    classes = [each.split(" :: ")[-1] for each in classifiers if each.startswith("License ::")]
    licence = wheel.metadata.get("License-Expression") or stated or ", ".join(classes)
    if not licence and not notices:
        sys.exit(f"{wheel.name} states no licence, so it cannot be bundled")
    if linked := [each.name for each in wheel.files or () if each.parts[0].endswith(".libs")]:
        notices["Libraries by others that its makers put into it"] = "\n".join(linked)
    return Part(f"{wheel.name} {wheel.version} (PyPI)", licence or "see its notice", notices)


def main() -> None:
    wheels = {each.name.lower(): each for each in distributions()}
    own = wheels.pop("mailsift")
    tables = files("mailsift.tables").joinpath("NOTICE").read_text(encoding="utf-8")
    parts = [
        Part(
            f"mailsift {own.version}", "MIT", {"LICENSE": own.read_text("licenses/LICENSE") or ""}
        ),
        Part("mailsift's tables", "see their notice", {"tables/NOTICE": tables}),
        *conda_parts(Path(sys.argv[1])),
        *(wheel_part(wheels[name]) for name in sorted(wheels)),
    ]
    lines = [INTRODUCTION, *(f"  {part.name}: {part.licence}" for part in parts)]
    for part in parts:
        lines += ["", "=" * 79, part.name, f"Licence: {part.licence}"]
        for name, text in part.notices.items():
            lines += ["", f"--- {name} ---", "", text.rstrip()]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
