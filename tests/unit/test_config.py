import re
import tomllib

import msgspec
import pytest

from mailsift.config import file as settings
from mailsift.config import settings as config
from mailsift.config.file import load_config, setting_names
from mailsift.config.settings import Config, parse_address
from mailsift.errors import MailsiftError
from tests.support.needs import ROOT


def load(folder, text):
    path = folder / "mailsift.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("127.0.0.1:25", ("127.0.0.1", 25)),
        ("[::1]:25", ("::1", 25)),
        ("[127.0.0.1]:25", ("127.0.0.1", 25)),
        ("mx.example.org:10026", ("mx.example.org", 10026)),
        ("unix:/run/a b.sock", "/run/a b.sock"),
    ],
)
def test_addresses(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize("text", ["", "25", ":25", "::1:25", "a:65536", "a:-1", "unix:", "a..b:1"])
def test_bad_addresses(text):
    with pytest.raises(MailsiftError, match="not an address"):
        parse_address(text)


def test_paths_are_relative_to_the_file(tmp_path):
    config = load(tmp_path, 'state_dir = "var"\n[proxy]\nlisten = "unix:in.sock"')
    assert config.model_path == tmp_path / "var/model.safetensors"
    assert parse_address(config.proxy.listen) == str(tmp_path / "in.sock")
    assert load(tmp_path, 'model = "m"').model_path == tmp_path / "m"


def test_bom_crlf_and_the_case_of_categories_do_not_matter(tmp_path):
    clean = load(tmp_path, "[decision]\nmiss_cost = { adult = 4 }\n")
    assert load(tmp_path, "\ufeff[decision]\r\n\r\nmiss_cost = { Adult = 4 }\r\n") == clean
    assert load(tmp_path, '[decision]\rthreshold = "Auto"\rmiss_cost.adult = 4') == clean
    assert clean.decision.cost_of_error(True, "adult") == 4


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[decision]\ntreshold = 5", "did you mean 'decision.threshold'"),
        ("threshold = 5", "did you mean 'decision.threshold'"),
        ("[Proxy]", "did you mean 'proxy'"),
        ('[decision]\nthreshold = "6.5"', "decision.threshold: .*without quotes"),
        ("[decision]\nthreshold = nan", "decision.threshold: .*nan"),
        ("[decision]\nthreshold = 6,5", "line 2"),
        ("[decision]\nthreshold = 1" + "0" * 400, "decision.threshold"),
        ("[decision]\nfalse_positive_cost = nan", "false_positive_cost: expected a number"),
        ("[decision]\nmiss_cost = { a = 0 }", "miss_cost: expected a number > 0"),
        ("[decision]\nmiss_cost = { a = 1, A = 2 }", "named twice"),
        ('allow = "127.0.0.1"', "allow: expected a list, got text"),
        ("allow = []", "nobody"),
        ('allow = ["10.0.0.300"]', "allow: '10.0.0.300'"),
        ('allow = ["0.0.0.0/0"]', "open relay"),
        ('allow = ["0.0.0.0/1", "128.0.0.0/1"]', "open relay"),
        ('allow = ["::/1", "8000::/1"]', "open relay"),
        ('allow = ["::ffff:0:0/96"]', "open relay"),
        ('[proxy]\nlisten = "10025"', "proxy.listen: '10025' is not an address"),
        ('[proxy]\nrelay = "127.0.0.1:10025"', "loop"),
        ('[proxy]\nlisten = "0.0.0.0:9"\nrelay = "localhost:9"', "loop"),
        ("allow = []".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file_and_the_cause(tmp_path, text, complaint):
    with pytest.raises(MailsiftError, match=complaint) as caught:
        load(tmp_path, text)
    assert str(caught.value).startswith(str(tmp_path))
    assert "\n" not in str(caught.value)


def test_which_file_is_read(tmp_path, monkeypatch):
    for name in ("given", "environment", "system"):
        (tmp_path / name).write_text(f'state_dir = "/{name}"')
    monkeypatch.setattr(settings, "SYSTEM_CONFIG", tmp_path / "system")
    monkeypatch.setenv("MAILSIFT_CONFIG", str(tmp_path / "environment"))
    assert load_config(tmp_path / "given").state_dir == "/given"
    assert load_config().state_dir == "/environment"
    (tmp_path / "environment").unlink()
    with pytest.raises(MailsiftError, match="No such file"):
        load_config()
    monkeypatch.delenv("MAILSIFT_CONFIG")
    assert load_config().state_dir == "/system"
    (tmp_path / "system").unlink()
    monkeypatch.chdir(tmp_path)
    assert load_config().state_dir == str(tmp_path / "state")


def test_the_reference_lists_every_setting_with_its_default():
    page = (ROOT / "docs/reference/settings.md").read_text()
    rows = dict(re.findall(r"^\| `([a-z_.]+)` \| (.*?) \|", page, re.MULTILINE))
    assert sorted(rows) == sorted(setting_names())
    optional = {name: getattr(config, name.title())() for name in (*config.LISTENERS, "recall")}
    for name, cell in rows.items():
        default = msgspec.json.decode(msgspec.json.encode(Config(**optional)))
        for part in name.split("."):
            default = default[part]
        written = tomllib.loads(f"x = {cell.strip('`')}")["x"] if cell.startswith("`") else None
        assert written == default, name
