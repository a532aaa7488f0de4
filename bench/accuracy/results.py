"""What real SPF, DKIM and DMARC results say of a message, beside the points that they start with.

    python -m bench.accuracy.results MAIL_DIR

Some sets carry their collector's Authentication-Results. A result's worth is the logarithm, to
base 2, of how much more often spam has it than good mail. That is what it would earn alone, so a
sign that only repeats what the words say should get less.
"""

import math
import re
import sys
from collections import Counter
from pathlib import Path

from bench.report import print_table
from mailsift.mail.mime import Message
from mailsift.model.points import STARTING_POINTS
from tools.starter.sources import read_source

SETS = ("household", "campaigns", "list-usrp", "personal-spam", "redacted-spam")
SIGNALS = {
    "SPF_PASS": "spf=pass",
    "SPF_NONE": "spf=none",
    "SPF_SOFTFAIL": "spf=softfail",
    "SPF_FAIL": "spf=fail",
    "SPF_BROKEN": "spf=permerror",
    "DKIM_PASS": "dkim=pass",
    "FROM_AUTHENTICATED": "dmarc=pass",
    "DMARC_FAIL": "dmarc=fail",
}
MOST = 500  # messages of a class from one set


def main():
    checked, found = Counter(), Counter()
    for name in SETS:
        taken = Counter()
        for raw, spam in read_source(Path(sys.argv[1]), name):
            fields = Message(raw).fields
            # A list has broken what its members' mail came with, so its own check counts there.
            said = [value.lower() for field, value in fields if field == "authentication-results"]
            results = set(re.findall(r"\b(?:spf|dkim|dmarc)=\w+", " ".join(said[-1:])))
            if results and taken[spam] < MOST:
                taken[spam] += 1
                checked.update({(each.partition("=")[0], spam) for each in results})
                found.update((each, spam) for each in results)
    rows = []
    for signal, result in SIGNALS.items():
        counts = [(found[result, spam], checked[result.partition("=")[0], spam]) for spam in (0, 1)]
        ham, spam = ((some + 0.5) / (total + 1) for some, total in counts)
        worth, points = math.log2(spam / ham), STARTING_POINTS.get(signal, 0)
        shares = (f"{some} of {total}" for some, total in counts)
        rows.append([f"`{signal}`", *shares, f"{worth:+.1f}", f"{points:+.1f}"])
    print_table(["Signal", "Ham", "Spam", "Worth alone", "Points"], rows)


if __name__ == "__main__":
    main()
