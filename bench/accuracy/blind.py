"""The `mailsift` command, with a starter and examples that were built without some sets.

python -m bench.accuracy.blind STARTER_FILE COMMAND [ARGUMENT...]
"""

import subprocess
import sys
from pathlib import Path

from mailsift.model import file

# For each group of tracks, the sets that its mail is taken from.
SETS = {
    "older": "classic-train list-driverdev household",
    "site": "household campaigns parcels notices list-usrp redacted-spam list-osst",
}


def starters(mail: Path, folder: Path, groups: set[str]) -> dict[str, Path]:
    """The starter for each group. Those that are not in the folder yet are built."""
    paths = {group: folder / group / file.STARTER_PATH.name for group in groups}
    for group, path in paths.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            options = "--mail", mail, "--out", path, "--without", *SETS[group].split()
            subprocess.run([sys.executable, "-m", "tools.starter.build", *options], check=True)
    return paths


def use(starter: Path) -> None:
    """In this process. Other modules take the path when they are imported, so call it first."""
    assert "mailsift.pipeline" not in sys.modules
    file.STARTER_PATH = starter


if __name__ == "__main__":
    use(Path(sys.argv.pop(1)))
    from mailsift.cli.main import main

    main()
