"""Rebuild the tables of domains in tables/ from their public sources.

    python -m tools.domain_tables --clones DIR

DIR holds git clones of MISP/misp-warninglists and sublime-security/static-files, as OWNER+NAME.
New tables change the features: raise FEATURE_VERSION, and rebuild the starter model.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from mailsift.mail.domains import registered

DATA = Path(__file__).resolve().parent.parent / "tables"
WARNINGLISTS, STATIC_FILES = "MISP/misp-warninglists", "sublime-security/static-files"
# A country's own names must not count against it. These are sold or given away to all comers.
OPEN_COUNTRY_CODES = {"cc", "cf", "ga", "gq", "ml", "pw", "su", "sx", "tk", "ws"}
OPEN_SECOND_LEVELS = {"biz.id", "my.id", "web.id"}
MOSTLY_HONEST = {"app", "dev", "social"}  # the usual homes of software and of the fediverse
PLACEHOLDERS = {
    "example.com",
    "example.net",
    "example.org",
    "domain.com",
    "test.com",
    "yourdomain.com",
}


def read(clones: Path, repository: str, path: str) -> str:
    folder = clones / repository.replace("/", "+")
    heads = [head for name in ("HEAD", "*/HEAD", ".git/HEAD") for head in folder.glob(name)]
    if not heads:
        sys.exit(f"needs a git clone of github.com/{repository} in {folder}")
    return subprocess.check_output(
        ["git", f"--git-dir={heads[0].parent}", "show", f"HEAD:{path}"], text=True
    )


def names(entries: list[str]) -> set[str]:
    plain = (entry.rpartition(",")[2].strip().strip(".").lower() for entry in entries)
    return {name for name in plain if re.fullmatch(r"[a-z0-9-]+(?:\.[a-z0-9-]+)*", name)}


def tables(clones: Path) -> dict[str, set[str]]:
    def static(*files: str) -> set[str]:
        return names([line for f in files for line in read(clones, STATIC_FILES, f).splitlines()])

    def ranked(name: str) -> set[str]:
        entries = json.loads(read(clones, WARNINGLISTS, f"lists/{name}/list.json"))["list"]
        return set(map(registered, names(entries)))

    shipped = [ranked(name) for name in ("majestic_million", "bank-website")]
    # Link farms get into any one ranking, so two must agree. Tranco only confirms the others.
    votes = Counter(name for each in (*shipped, static("tranco_top_50k.csv")) for name in each)
    known = {name for name, count in votes.items() if count > 1 and "." in name} - PLACEHOLDERS
    subdomains = static("free_subdomain_hosts.txt") | {"onmicrosoft.com"}  # any trial has one
    shorteners = static("url_shorteners.txt")
    suffixes = static("suspicious_tlds.txt") - MOSTLY_HONEST
    return {
        "known_domains": known - shorteners - subdomains,
        "free_mail": static("free_email_providers.txt") - PLACEHOLDERS,
        "free_hosting": subdomains | static("free_file_hosts.txt"),
        "shorteners": shorteners,
        "abused_suffixes": {name for name in suffixes if len(name) > 2 and "." not in name}
        | suffixes & (OPEN_COUNTRY_CODES | OPEN_SECOND_LEVELS),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clones", type=Path, default=Path("clones"))
    for name, table in tables(parser.parse_args().clones).items():
        (DATA / f"{name}.txt").write_text("".join(f"{entry}\n" for entry in sorted(table)))
        print(f"{name}: {len(table):,}")


if __name__ == "__main__":
    main()
