"""Unpack public mail into labelled folders, and index the benchmark tracks.

    python -m bench.corpora --out DIR [--archives DIR] [--clones DIR] NAME...

NAME is a track in corpora/tracks.toml, or a set (corpora/NAME.labels). A set becomes
DIR/NAME/{ham,spam}/*.eml with DIR/NAME.index in delivery order; a track becomes
DIR/NAME.train.index and DIR/NAME.test.index. Index lines read "ham PATH" or "spam PATH".

A .labels file names its source on the first line (tar archives, or a GitHub repository),
then gives a label and a git blob id per message. Messages are found by their content, in all
the tar archives in ARCHIVES. A repository OWNER/NAME is read from a git clone at
CLONES/OWNER+NAME, or one folder below that.

Earlier filters' verdicts give the label away, so they are removed from every message.
"""

import argparse
import gzip
import hashlib
import io
import re
import subprocess
import sys
import tarfile
import tomllib
from functools import lru_cache
from pathlib import Path

CORPORA = Path(__file__).resolve().parent
ARCHIVES = CORPORA.parents[2] / "shared" / "corpora"
VERDICT_HEADER = re.compile(
    rb"^x-[\w-]*(?:spam|foff|barracuda|ms-exchange|forefront|bogosity|amavis|gmail-label)[\w-]*:"
    rb".*\n?(?:[ \t].*\n?)*",
    re.IGNORECASE | re.MULTILINE,
)
SUBJECT_TAG = re.compile(rb"^(subject:.*?)(?:\[spam\??\]|\*+ ?spam ?\*+) ?", re.I | re.M)
PART = re.compile(r"([\w-]+)(?:\[(-?\d*):(-?\d*)\])?")


def without_verdicts(raw: bytes) -> bytes:
    if raw.startswith(b"From "):
        raw = raw.partition(b"\n")[2]
    blank_line = re.search(rb"\n\r?\n", raw)
    end = blank_line.start() + 1 if blank_line else len(raw)
    return SUBJECT_TAG.sub(rb"\1", VERDICT_HEADER.sub(b"", raw[:end])) + raw[end:]


def as_message(blob: bytes, form: str = "") -> bytes:
    """`form` is "html" for a bare page, or a number in a gzipped mbox."""
    if form == "html":
        title = re.search(rb"<title[^>]*>(.*?)</title>", blob, re.I | re.S)
        subject = b" ".join(title[1].split()) if title else b""
        return b"Subject: %b\nContent-Type: text/html; charset=utf-8\n\n%b" % (subject, blob)
    return mbox_messages(blob)[int(form)] if form else blob


@lru_cache(maxsize=1)
def mbox_messages(packed: bytes) -> list[bytes]:
    return re.split(rb"(?m)^From \d+@xxx .*\n", gzip.decompress(packed))[1:]


def read_archives(folder: Path, source: str, ids: list[str]) -> list[bytes]:
    files = []
    for archive in folder.glob("*.tar*"):
        with tarfile.open(archive) as tar:
            files += [file.read() for member in tar if (file := tar.extractfile(member))]
    by_id = {hashlib.sha1(b"blob %d\0%s" % (len(f), f)).hexdigest()[:12]: f for f in files}
    if absent := sum(blob not in by_id for blob in ids):
        sys.exit(f"{absent} messages of {source} are in no archive in {folder}: see --archives")
    return [by_id[blob] for blob in ids]


def read_clone(clones: Path, repository: str, ids: list[str]) -> list[bytes]:
    folder = clones / repository.replace("/", "+")
    git_dir = next((head.parent for p in ("HEAD", "*/HEAD") for head in folder.glob(p)), None)
    if git_dir is None:
        sys.exit(f"needs a git clone of github.com/{repository} in {folder}")
    command = ["git", f"--git-dir={git_dir}", "cat-file", "--batch"]
    by_id = dict.fromkeys(ids, b"")
    request = "".join(f"{blob}\n" for blob in by_id).encode()
    stream = io.BytesIO(subprocess.check_output(command, input=request))
    for blob in by_id:
        size = stream.readline().split()[-1]
        if not size.isdigit():
            sys.exit(f"{repository} does not hold message {blob}")
        by_id[blob] = stream.read(int(size) + 1)[:-1]
    return [by_id[blob] for blob in ids]


def unpack(name: str, options: argparse.Namespace) -> list[str]:
    """Write one set unless it is there already, and return its index lines."""
    index = options.out / f"{name}.index"
    if index.exists():
        return index.read_text().splitlines(keepends=True)
    labels = next((p for d in options.folders if (p := d / f"{name}.labels").exists()), None)
    if labels is None:
        sys.exit(f"no track or set is named {name}")
    source, *rows = labels.read_text().splitlines()
    ids = [row.split()[1] for row in rows]
    if "/" in source:
        messages = read_clone(options.clones, source, ids)
    else:
        messages = read_archives(options.archives, source, ids)
    lines = []
    for number, (row, raw) in enumerate(zip(rows, messages, strict=True)):
        label, _, *form = row.split()
        path = Path(name, label, f"{number:05}.eml")
        (options.out / path).parent.mkdir(parents=True, exist_ok=True)
        (options.out / path).write_bytes(without_verdicts(as_message(raw, *form)))
        lines.append(f"{label} {path}\n")
    index.write_text("".join(lines))
    return lines


def select(part: str, options: argparse.Namespace) -> list[str]:
    match = PART.fullmatch(part)
    if match is None:
        sys.exit(f"expected SET or SET[A:B], got {part}")
    name, *bounds = match.groups()
    return unpack(name, options)[slice(*(int(b) if b else None for b in bounds))]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--archives", type=Path, default=ARCHIVES, metavar="DIR")
    parser.add_argument("--clones", type=Path, default=Path("clones"))
    parser.add_argument(
        "--also",
        dest="folders",
        type=Path,
        action="append",
        default=[CORPORA],
        metavar="DIR",
        help="another folder of .labels files and a tracks.toml",
    )
    options = parser.parse_args()
    tracks = {}
    for folder in options.folders:
        tracks |= tomllib.loads((folder / "tracks.toml").read_text())
    for name in options.names:
        if name not in tracks:
            print(f"{name}: {len(unpack(name, options))} messages")
        for role, parts in tracks.get(name, {}).items():
            lines = [line for part in parts for line in select(part, options)]
            (options.out / f"{name}.{role}.index").write_text("".join(lines))
            spam = sum(line.startswith("spam") for line in lines)
            print(f"{name}.{role}: {len(lines) - spam} ham, {spam} spam")


if __name__ == "__main__":
    main()
