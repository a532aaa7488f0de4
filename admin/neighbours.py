"""Another filter on this host: its ports, and its place in Postfix. Nothing is connected to."""

import re
import shutil
from collections.abc import Iterator

from ..config.checks import same_address
from ..config.settings import Config, parse_address
from .finding import Finding
from .postfix import leads_to

RSPAMD_PORTS = {11332: "milter", 11333: "scanner", 11334: "controller"}  # as it is shipped
RSPAMD_MILTER = "localhost:11332"
SPARE = 10  # above each of those ports is one that neither program uses


def is_old_filter(config: Config, milter: str) -> bool:
    """Whether this entry of a list of milters is Rspamd's or SpamAssassin's."""
    if config.milter and leads_to(milter, config.milter.listen):
        return False
    return leads_to(milter, RSPAMD_MILTER) or bool(re.search("rspamd|spamass", milter))


def beside_rspamd(config: Config) -> Iterator[Finding]:
    """Only warnings, since Rspamd may have been moved to other ports, or retired."""
    if not shutil.which("rspamd"):
        return
    for name, text in config.listeners.items():
        for port, worker in RSPAMD_PORTS.items():
            if same_address(parse_address(text), ("localhost", port)):
                detail = (
                    f"{name}.listen has {port}, the usual port of Rspamd's {worker}, "
                    "so whichever starts second will fail"
                )
                remedy = (
                    f'To run both, set {name}.listen = "127.0.0.1:{port + SPARE}" and restart '
                    "mailsift, then Rspamd. If you are done with Rspamd, remove it."
                )
                yield Finding("ports", "warning", detail, remedy)
