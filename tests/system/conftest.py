"""What several of the system tests share."""

import fcntl
import os
import subprocess

import pytest

from tests.support import needs
from tests.support.machine import base


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The .deb, alone in its folder. It is built once, however many workers ask for it."""
    base()
    for name in ("uv", "micromamba", "readelf"):
        needs.program(name)
    common = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        common = common.parent
    folder = common / "dist"
    # A build writes into the checkout, so two must not run at once.
    with (common / "dist.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (common / "dist.built").exists():
            subprocess.run([needs.ROOT / "packaging/build-deb", folder], check=True)
            (common / "dist.built").touch()
    (built,) = folder.iterdir()
    return built
