"""The accuracy tables: mailsift on each track, beside the peers' recorded figures.

    python -m bench.accuracy MAIL_DIR [TRACK...] [--config FILE] [--from-scratch] [--starters DIR]

MAIL_DIR is what bench.corpora and bench.corpora.site wrote. Each cell is the cost (9 x false
positives + misses) at the filter's own threshold / at the best threshold in hindsight. mailsift
is measured through plain `train` and `evaluate`, with examples that hold none of a track's sets.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.accuracy.blind import starters
from bench.report import FP_WEIGHT, best_cost, print_table

PEERS = tomllib.loads((Path(__file__).parents[1] / "corpora" / "peers.toml").read_text())
OLDER = ["classic", "drift", "trec07", "first-week", "lists", "household"]
STARTER = "site.starter"
SITE = [
    f"site.{state}"
    for state in ("no-junk", "one-kind", "little-junk", "misfiled", "small", "train")
]


def costs(track, mail, config, scratch, starter):
    """The cost, the least cost and the false positives. With no `starter`, from scratch."""
    name, _, state = track.partition(".")
    command = [sys.executable, "-m", "bench.accuracy.blind", starter]
    command = command if starter else [Path(sys.executable).with_name("mailsift")]
    model = starter if track == STARTER else scratch / f"{track}.safetensors"

    def mailsift(*arguments, index):
        arguments += "--config", config, "--model", model, "--index", mail / f"{name}.{index}.index"
        return subprocess.run([*command, *arguments], check=True, stdout=subprocess.PIPE).stdout

    if track != STARTER:
        mailsift("train", *([] if starter else ["--from-scratch"]), index=state or "train")
    scores = scratch / f"{track}.tsv"
    found = json.loads(mailsift("evaluate", "--json", "--scores", scores, index="test"))
    with scores.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    ham, spam = (
        sorted(float(r["score"]) for r in rows if r["label"] == c) for c in ("ham", "spam")
    )
    tagged = found["false_positives"]
    return FP_WEIGHT * tagged + found["false_negatives"], best_cost(ham, spam), tagged


def show(results, tracks):
    def cells(name, figures):
        return [name, *("{:,} / {:,}".format(*each) if each else "" for each in figures)]

    columns = [[results[track][:2] for track in tracks]]
    columns += [[peer.get(track) for track in tracks] for peer in PEERS.values()]
    rows = [
        [*cells(track, figures), str(results[track][2])]
        for track, *figures in zip(tracks, *columns, strict=True)
    ]
    sums = [[*map(sum, zip(*column, strict=True))] if all(column) else None for column in columns]
    rows += [[*cells("Sum", sums), ""]] * (len(tracks) > 1)
    print_table(["Track", "mailsift", *PEERS, "Ham that mailsift tags"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mail", type=Path)
    parser.add_argument("tracks", nargs="*", help="by default all, or from scratch the six older")
    parser.add_argument(
        "--config", type=Path, help="settings to try; else the defaults, every miss at 1"
    )
    parser.add_argument("--from-scratch", action="store_true")
    parser.add_argument("--starters", type=Path, help="a folder that keeps them for the next run")
    options = parser.parse_args()
    tracks = options.tracks or (OLDER if options.from_scratch else [*OLDER, STARTER, *SITE])
    groups = {track: "older" if track in OLDER else "site" for track in tracks}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        scratch = Path(folder)
        (flat := scratch / "flat.toml").write_text("decision.miss_cost = {}\n")
        wanted = set() if options.from_scratch else {*groups.values()}
        blind = starters(options.mail, options.starters or scratch, wanted)

        def measure(track):
            config = options.config or flat
            return costs(track, options.mail, config, scratch, blind.get(groups[track]))

        results = dict(zip(tracks, pool.map(measure, tracks), strict=True))
    for table in (OLDER, [STARTER], SITE):
        if shown := [track for track in table if track in results]:
            show(results, shown)
            print()


if __name__ == "__main__":
    main()
