"""The daemon's memory and open files, and whether they stay flat."""

import contextlib
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

# The allocator keeps or returns a few freed arrays of a model's size, which moves memory by some
# 35 MiB either way. Connections to the store may open late.
MOST_GROWTH_MIB = 48
MOST_MORE_FILES = 12


class Usage(NamedTuple):
    messages: int  # sent so far
    pss: float  # MiB
    own: float  # the part that is not mapped files, which other programs share as they come and go
    files: int


def measure(messages):
    """In our namespace every other process is the daemon's."""
    pss = own = files = 0
    for process in Path("/proc").glob("[0-9]*"):
        if int(process.name) != os.getpid():
            with contextlib.suppress(OSError, KeyError):  # it has ended
                rollup = (process / "smaps_rollup").read_text()
                kib = {name: int(size) for name, size in re.findall(r"(\w+): +(\d+) kB", rollup)}
                pss += kib["Pss"]
                own += kib["Pss"] - kib["Pss_File"]
                files += len(os.listdir(process / "fd"))
    return Usage(messages, round(pss / 1024, 1), round(own / 1024, 1), files)


def open_files():
    """By kind, to tell what a growth is made of."""
    links = (fd for fd in Path("/proc").glob("[0-9]*/fd/*") if int(fd.parts[2]) != os.getpid())
    return Counter(re.sub(r".*/|\W*\d+\W*", "", os.path.realpath(fd)) for fd in links)


def growth(rests):
    """What is wrong with these measures, taken at rest in the life of the same workers."""
    first, last = rests[0], rests[-1]
    wrongs = []
    if last.own > first.own + MOST_GROWTH_MIB:
        wrongs.append(f"memory grew: from {first.own} to {last.own} MiB")
    if last.files > first.files + MOST_MORE_FILES:
        wrongs.append(f"open files grew: from {first.files} to {last.files}")
    return wrongs
