"""Reports show mail as text, in the terminal and in a browser, and load nothing."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from rich.cells import cell_len

from mailsift.cli.reporting import Output
from mailsift.mail.values import Reason
from mailsift.workbench.mistakes import Mistake
from mailsift.workbench.reports import diagnosis
from mailsift.workbench.reports.blocks import Figure, Plot, Report, Section, Series, Table, Text
from mailsift.workbench.reports.report import as_html
from mailsift.workbench.reports.terminal import as_text
from tests.support import needs
from tests.support.dashboard import Browser

MARKUP = "</svg><img src=x><script>x()</script>"
HOSTILE = f'{MARKUP}" $\\bad$ [red]x[/] \x1b[2J\u202e\udcff 漢 ' + "W" * 200
NAN = float("nan")
REPORT = Report(
    HOSTILE,
    [
        Section(
            HOSTILE,
            [
                Figure(HOSTILE, HOSTILE, HOSTILE),
                Text(HOSTILE, "warning"),
                Text("in short", "terminal"),
                Table([HOSTILE[:60], "Cost"], [[HOSTILE, "12,345"]] * 30, brief=2),
                Plot(HOSTILE, HOSTILE, "$a_$", [Series(HOSTILE, [1, 2], [0, 1])], [(HOSTILE, 1)]),
                Plot("", "", "", [Series("", [0, 1], [0, NAN], "bars")], log_x=True, log_y=True),
                Plot("", "", "", [Series("", [], [], "points")]),
            ],
        )
    ],
)
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# The report's own policy forbids scripts, so a page around it does the looking.
PROBE = """<iframe src="report.html" width=360 onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = JSON.stringify({
  foreign: page.querySelectorAll('script, img, link, iframe, [src]').length,
  loaded: this.contentWindow.performance.getEntriesByType('resource').length,
  plots: page.querySelectorAll('svg').length,
  overflow: root.scrollWidth - root.clientWidth,
  text: ['h1', 'td', '.legend'].map(
    name => page.querySelector(name).textContent.includes('<img src=x>')),
})"></iframe>"""
# Where each occurrence of a word stands on the page: its line, and then how far to the right.
PLACES = """(word => {
  const found = [], nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; node = nodes.nextNode();)
    for (let at = -1; (at = node.data.indexOf(word, at + 1)) >= 0;) {
      const range = new Range();
      range.setStart(node, at); range.setEnd(node, at + word.length);
      const box = range.getBoundingClientRect();
      found.push([Math.round(box.top), box.left]);
    }
  return found;
})(%s)"""


def test_the_terminal_form_is_short_plain_text():
    text = as_text(REPORT)
    assert all(line.isprintable() for line in text.split("\n"))
    assert "[red]x[/]" in text
    assert text.count("12,345") == 2
    assert "28 more" in text
    assert "in short" in text


@pytest.mark.parametrize("width", [40, 80])
def test_a_narrow_terminal_folds_text_and_loses_none(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    names = [f'training.learner="logistic" training.regularisation={n}' for n in (0.1, 10)]
    names += ["漢" * 50, "/var/vmail/example.org/" + "x" * 90]
    table = Table(["Trial", "Weighted error"], [[name, "0.0217"] for name in names])
    text = as_text(Report("", [Section("", [table])]))
    assert max(map(cell_len, text.splitlines())) <= width
    assert "".join(text.replace("0.0217", "").split()).endswith("".join(names).replace(" ", ""))


def test_right_to_left_text_leaves_its_neighbours_in_place(tmp_path):
    """Chromium stands in for a terminal that follows the same bidirectional algorithm."""
    reasons = [Reason("WORDS", 3.0, "most of all: מבצע"), Reason("HTML", 2.0, "the markup")]
    mistake = Mistake(
        "2026/17.eml", "הצעה מיוחדת", False, 8.0, 9.0, "good mail", False, [], reasons
    )
    section = diagnosis._mistakes(SimpleNamespace(mistakes=[mistake], threshold=5.0))
    table = Table(["Subject", "Source"], [[mistake.subject, mistake.source]])
    report = Report("", [section, Section("", [table])])
    with Browser(needs.program("chromium"), tmp_path) as browser:
        frame = browser.call("Page.getFrameTree")["frameTree"]["frame"]["id"]
        browser.screen(1400, 800, "light")
        for page in (as_html(report), f"<pre>{as_text(report)}</pre>"):
            browser.call("Page.setDocumentContent", frameId=frame, html=page)
            for first, then in (("הצעה", "2026"), ("מבצע", "+2.0")):
                left, right = (browser.run(PLACES % json.dumps(each)) for each in (first, then))
                assert left
                assert all(a < b for a, b in zip(left, right, strict=True))


def test_backticks_become_code_on_the_page_and_markup_in_them_stays_text():
    page = as_html(Report("", [Section("", [Text("Run `tune <b>`."), Text("a `b`", "command")])]))
    assert "Run <code>tune &lt;b&gt;</code>." in page
    assert "a `b`" in page


def test_json_has_no_nan_and_needs_no_report(capsys):
    Output(as_json=True).emit(
        {"a": [NAN, np.float32("inf")], "b": np.arange(2), "c": HOSTILE}, pytest.fail
    )
    printed = capsys.readouterr().out
    assert printed.isascii()
    assert json.loads(printed) == {"a": [None, None], "b": [0, 1], "c": HOSTILE}


def test_in_chromium_mail_is_text_nothing_loads_and_a_phone_needs_no_scrolling(tmp_path):
    page = as_html(REPORT)
    assert "default-src 'none'" in page
    assert "$a_$</text>" in page
    assert "in short" not in page
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    command = [needs.program("chromium"), *BROWSER_FLAGS, f"--user-data-dir={tmp_path}/profile"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--allow-file-access-from-files", "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert seen == {"foreign": 0, "loaded": 0, "plots": 3, "overflow": 0, "text": [True] * 3}
