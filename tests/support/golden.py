"""The features of a fixed set of mail, as a digest for each group.

After raising FEATURE_VERSION, `python -m tests.support.golden` pins the new version's digests.
"""

import hashlib
import json

from mailsift.config.settings import Config, Features
from mailsift.features.extract import sample_from
from mailsift.features.groups import FEATURE_VERSION, GROUPS, group_of, vectorise
from mailsift.mail.evidence import Evidence, Listing, Signature
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from tests.support.needs import ROOT

FILE = ROOT / "tests/data/golden-vectors.json"
MAIL = sorted([*ROOT.glob("tests/data/cases/*/*.eml"), *ROOT.glob("cli/samples/*.eml")])
EVIDENCE = Evidence(
    reverse=False,
    spf="softfail",
    spf_domain="example.net",
    dkim=(Signature("pass", "example.net"),),
    listings=(Listing("client", "list.example", "192.0.2.1"),),
)
READINGS = {
    "default": (Features(), None),
    "other": (Features(stemming=True, case=True, misspelling=False), EVIDENCE),
}


def digests(path):
    reading = read(path.read_bytes(), Envelope(), Config())
    found = {}
    for name, (features, evidence) in READINGS.items():
        vector = vectorise(sample_from(reading.given(evidence), features))
        slots = (group_of(vector, group.name).astype("<u4").tobytes() for group in GROUPS)
        found[name] = " ".join(hashlib.blake2b(some, digest_size=3).hexdigest() for some in slots)
    return found


def name_of(path):
    return f"{path.parent.name}/{path.name}"


if __name__ == "__main__":
    if FILE.exists() and str(FEATURE_VERSION) in json.loads(FILE.read_text()):
        raise SystemExit("this version's features are pinned already: raise FEATURE_VERSION")
    pinned = {FEATURE_VERSION: {name_of(path): digests(path) for path in MAIL}}
    FILE.write_text(json.dumps(pinned, indent=1) + "\n")
