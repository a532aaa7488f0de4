"""The time of each dashboard page, over HTTP, with a large journal of made-up mail.

    python -m bench.speed.dashboard [--rows 1000000]
    python -m bench.speed.dashboard --rows 9000 --screenshot docs/guide/dashboard.png

Exits 1 if the median of any page is 200 ms or more. A million rows take about 1 GB of disk.
"""

import argparse
import base64
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from mailsift.learning.follower import Follower
from mailsift.learning.hindsight import RECENT
from mailsift.store.database import Store
from tests.support.dashboard import Browser, Dashboard, fill, journal_all
from tests.support.made_mail import message, words

LIMIT = 200  # ms
REPEATS = 7


def measure(site, rows):
    """Print each page's times, and give the worst median."""
    paths = ["/", "/?period=7+days", "/?period=30+days", "/journal", "/journal?q=invoice"]
    paths += ["/journal?q=nowhere", f"/journal?q=nowhere&before={rows // 2}"]
    paths += [
        "/journal?verdict=unscanned",
        f"/journal/{rows // 2}",
        "/uncertain",
        "/lessons",
        "/models",
    ]
    paths += ["/threshold", "/threshold?at=-5", "/check"]
    medians = []
    print(f"{'ms':36} first median slowest")
    for path in paths:
        form = {"message": "Subject: Lunch\n\n" + "See you at noon. " * 300}
        times = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            status = site.ask(path, form if path == "/check" else None).status
            times.append(1000 * (time.perf_counter() - began))
            if status != 200:
                sys.exit(f"{path} answered {status}")
        medians.append(statistics.median(times))
        print(f"{path:36} {times[0]:5.0f} {medians[-1]:6.0f} {max(times):7.0f}")
    return max(medians)


def photograph(site, profile, file):
    with Browser("chromium", profile) as browser:
        browser.screen(1000, 835, "light")
        browser.visit(site.url)
        browser.submit("token", site.token_file.read_text())
        browser.visit(f"{site.url}/?period=7+days")
        file.write_bytes(base64.b64decode(browser.call("Page.captureScreenshot")["data"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--screenshot", type=Path, help="write a picture instead of measuring")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        fill(state, options.rows)
        with Dashboard(state) as site:
            with Store(state) as store:
                rng = random.Random(1)  # Threshold needs traces, which only scanned mail has
                mail = (message(words(rng, n % 3 == 0, 300), f"Note {n}") for n in range(RECENT))
                if not options.screenshot:
                    journal_all(store, site.pipeline, mail, "sales@example.org")
                Follower().follow(site.pipeline, store)
            site.sign_in()
            if options.screenshot:
                photograph(site, Path(state, "profile"), options.screenshot)
            elif measure(site, options.rows) >= LIMIT:
                sys.exit(f"a page took {LIMIT} ms or more")


if __name__ == "__main__":
    main()
