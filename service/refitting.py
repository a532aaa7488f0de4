"""Has the model fitted again soon after new lessons, by `mailsift retrain` in its own process."""

import asyncio
import contextlib
import logging
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, STDOUT

from .live import Live
from .upkeep import LOOK_SECONDS, Upkeep

log = logging.getLogger(__name__)

_PROGRAM = "from mailsift.cli.main import main; main()"
_NICENESS = 15  # mail goes first


async def keep_refitting(live: Live, upkeep: Upkeep) -> None:
    fitted: object = (0, 0)  # no lessons; `retrain` itself sees whether those at the start are new
    unchanged_at = time.monotonic()
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        wait = 60 * live.config().learning.refit_minutes
        # A model that is named on the command line is the admin's to change.
        if upkeep.revision in (None, fitted) or not wait or live.model_is_named:
            unchanged_at = time.monotonic()
        elif time.monotonic() >= unchanged_at + wait:
            fitted = upkeep.revision
            try:
                await _refit(live)
            except OSError as error:
                log.warning("cannot refit: %s", error)
            unchanged_at = time.monotonic()


async def _refit(live: Live) -> None:
    settings = ("--config", str(live.config_file)) if live.config_file else ()
    command = sys.executable, "-P", "-c", _PROGRAM, "retrain", "--no-folders", *settings
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    )
    try:
        with contextlib.suppress(OSError):  # a sandbox may forbid it
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
        said = " ".join((await process.communicate())[0].decode(errors="replace").split())[-500:]
    finally:
        if process.returncode is None:
            process.kill()  # a model is put in force in one step, so this leaves it whole
            await process.wait()
    if process.returncode:
        log.warning("the refit after new lessons failed: %s", said or process.returncode)
    else:
        log.info("refit after new lessons: %s", said)
