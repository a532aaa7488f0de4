"""The layout of the code, and what a user gets who installs it."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.imports import imports_of
from tests.support.needs import ROOT

# Each may import only from those after it.
LAYERS = [
    "cli",
    "admin",
    "service",
    "portal",
    "dashboard",
    "workbench",
    "clients",
    "recall",
    "learning",
    "milter",
    "reloading",
    "sending",
    "pipeline",
    "documents",
    "policy",
    "store",
    "sources",
    "model",
    "lookups",
    "features",
    "mail",
    "config",
    "tables",
    "pacing",
    "unix_sockets",
    "files",
    "errors",
]
NOT_SHIPPED = {
    "tests",
    "bench",
    "tools",
    "packaging",
    "docs",
    "build",
    "dist",
    "state",
    "clones",
    "mailsift.egg-info",
}


def shipped():
    """The files of the package: code at the top, and all that lies in its folders."""
    files = list(ROOT.glob("*.py"))
    for folder in ROOT.iterdir():
        if folder.is_dir() and folder.name not in NOT_SHIPPED and folder.name[0] != ".":
            files += [p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"]
    return [file.relative_to(ROOT) for file in files]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_imports_run_one_way():
    edges = {
        (file, name.split(".")[1])
        for file in shipped()
        if file.suffix == ".py"
        for name in imports_of(file)
        if name.startswith("mailsift.")
    }
    assert (Path("cli/main.py"), "errors") in edges
    upward = [
        f"{file} imports {layer}"
        for file, layer in edges
        if LAYERS.index(layer) < LAYERS.index(file.parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    files = {
        ".".join(["mailsift", *file.with_suffix("").parts]).removesuffix(".__init__"): file
        for file in shipped()
        if file.suffix == ".py"
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports_of(file)}
        for module, file in files.items()
    }
    assert "mailsift.milter.smtp.session" in graph["mailsift.milter.smtp.proxy"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_the_milter_protocol_and_the_proxy_import_nothing_from_each_other():
    for one, other in (("protocol", "smtp"), ("smtp", "protocol")):
        names = [
            name
            for file in (ROOT / "milter" / one).glob("*.py")
            for name in imports_of(file.relative_to(ROOT))
        ]
        assert names
        assert [name for name in names if name.startswith(f"mailsift.milter.{other}")] == []


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from mailsift.cli import main, check, evaluate, filter, serve, train", {"numpy", "rich"}),
        (
            "from mailsift.service.server import Live\n"
            "assert not Live(None, None).pipeline.judge(b'Subject: s\\n\\nhello').unscanned",
            {"sklearn", "scipy"},
        ),
    ],
    ids=["commands", "daemon"],
)
def test_heavy_libraries_are_loaded_only_where_needed(tmp_path, code, heavy):
    loaded = run(sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)", cwd=tmp_path)
    assert not heavy & set(loaded.split())


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """The anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_the_pages_lead_somewhere():
    manual = set(ROOT.glob("docs/**/*.md"))
    broken, linked = [], set()
    for page in [*ROOT.glob("*.md"), *manual]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = Path(os.path.normpath(page.parent / path)) if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
            if page == ROOT / "README.md":
                linked.add(target)
    assert broken == []
    assert manual
    assert manual <= linked, "the README lists every page"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the work tree as it is now, with no build products."""
    git = needs.program("git")
    folder = tmp_path_factory.mktemp("checkout")
    for file in [*shipped(), Path("pyproject.toml"), Path("README.md"), Path("LICENSE")]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, folder / file)
    alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run(git, *arguments, cwd=folder, env=alone)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(needs.program("uv"), "build", "--out-dir", folder, checkout)  # by way of the sdist
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"mailsift/{file}" for file in shipped()}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_demo(origin, wheel, checkout, tmp_path):
    uv = needs.program("uv")
    source = wheel if origin == "wheel" else f"git+{checkout.as_uri()}"
    run(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "venv/bin/python", source, cwd=tmp_path)
    output = run(tmp_path / "venv/bin/mailsift", "demo", cwd=tmp_path)
    assert "X-Spam-Status: Yes" in output
    assert "X-Spam-Status: No" in output

    home = {"HOME": str(tmp_path)}
    run(tmp_path / "venv/bin/mailsift", "setup", "thunderbird", "--install", env=home, cwd=tmp_path)
    folder = tmp_path / ".config/mailsift/thunderbird"
    with zipfile.ZipFile(folder / "mailsift.xpi") as archive:
        assert "manifest.json" in archive.namelist()
    assert "bad request" in run(folder / "mailsift-host", input="\0" * 4, errors="replace")
