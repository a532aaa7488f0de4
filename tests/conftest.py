"""Settings that hold for every test."""

import base64
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from aiosmtpd.controller import UnixSocketController
from hypothesis import settings

from mailsift.store.database import Store, is_shared
from tests.support import needs
from tests.support.daemon import Site
from tests.support.exim import UNPACKED, Exim
from tests.support.office import Office
from tests.support.postgres import Postgres
from tests.support.smtp import Sink

settings.register_profile("mailsift", derandomize=True, deadline=None, database=None)
settings.load_profile("mailsift")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_this_machine(tmp_path_factory):
    """No test reads the machine's own settings, talks to its systemd or asks its resolver."""
    offline = tmp_path_factory.mktemp("settings") / "mailsift.toml"
    offline.write_text("dns.enabled = false\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAILSIFT_CONFIG", os.fspath(offline))
        patch.setenv("XDG_CONFIG_HOME", os.fspath(offline.parent))
        patch.setenv("MAIL_CONFIG", os.fspath(offline.parent))  # Postfix's
        patch.delenv("NOTIFY_SOCKET", raising=False)
        yield


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def place(request, tmp_path):
    """Where an empty store of each kind is."""
    if request.param == "sqlite":
        return str(tmp_path / "state")
    return request.getfixturevalue("postgres").database()


@pytest.fixture
def store(place):
    with Store(place) as store:
        yield store


@pytest.fixture
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))  # a short path, for the Unix sockets
    sink = UnixSocketController(site, site.folder / "sink", server_hostname="sink.example")
    sink.start()
    yield site
    if site.process:
        site.process.kill()
        site.process.wait()
    sink.stop()


@pytest.fixture(autouse=True)
def _no_hidden_faults(request, caplog):
    """A family that fails costs only its features, so a bug in one would pass unseen."""
    yield
    if "caplog" not in request.node.function.__code__.co_varnames:
        assert not [r for r in caplog.get_records("call") if r.name.endswith(".isolation")]


@pytest.fixture(scope="module")
def key():
    """A private key, and its DNS record."""
    openssl = needs.program("openssl")
    private = subprocess.check_output([openssl, "genrsa", "2048"], stderr=subprocess.DEVNULL)
    command = [openssl, "pkey", "-pubout", "-outform", "DER"]
    public = subprocess.check_output(command, input=private)
    return private, b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)


@pytest.fixture
def exim():
    if not (UNPACKED / "usr/sbin/exim4").exists():
        needs.missing("Exim, from .ci/unpack-exim")
    needs.root()
    with tempfile.TemporaryDirectory() as folder:  # Exim's own account cannot enter tmp_path
        yield Exim(Path(folder))


@pytest.fixture
def office(tmp_path, place, store):
    """Makes one with these settings. All share a store."""
    shared = f'store = "{place}"\n' * is_shared(place)
    return lambda settings="", stage=True: Office(tmp_path, store, shared + settings, stage)
