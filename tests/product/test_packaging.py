import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.server import Server
from tests.support.waiting import until

PACKAGE = (
    "pyproject.toml",
    "hatch_build.py",
    "README.md",
    "LICENSE",
    ".gitignore",
    "src",
    "console",
)


@pytest.fixture
def source(pytestconfig, tmp_path):
    """A copy of the checkout with nothing built."""
    copy = tmp_path / "source"
    shutil.copytree(
        pytestconfig.rootpath,
        copy,
        ignore=lambda folder, names: (
            set(names) - set(PACKAGE)
            if folder == str(pytestconfig.rootpath)
            else {"static", "node_modules", "__pycache__"}
        ),
    )
    (copy / "console/node_modules").symlink_to(pytestconfig.rootpath / "console/node_modules")
    os.utime(copy / "console/package-lock.json", (0, 0))  # so that nothing is installed again
    return copy


def build(source, target, **environment):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target]
    env = os.environ | environment
    return subprocess.run(command, cwd=source, env=env, capture_output=True, text=True)


@pytest.mark.timeout(300)
def test_the_sdist_ships_the_console_and_its_wheel_runs_the_demo_without_node(source, tmp_path):
    assert build(source, "sdist").returncode == 0
    with tarfile.open(next(source.glob("dist/*.tar.gz"))) as sdist:
        assert not any("node_modules" in name for name in sdist.getnames())
        sdist.extractall(tmp_path, filter="data")
    unpacked = next(tmp_path.glob("pilothouse-*"))
    assert build(unpacked, "wheel", PATH="").returncode == 0
    with zipfile.ZipFile(next(unpacked.glob("dist/*.whl"))) as wheel:
        assert "pilothouse/py.typed" in wheel.namelist()
        wheel.extractall(site := tmp_path / "site")
    with (site / "pilothouse/server/static/index.html").open("a") as page:
        page.write("<!-- from the wheel -->")
    with Server(tmp_path, command="demo", env={"PYTHONPATH": str(site)}) as demo:
        assert b"from the wheel" in demo.request("GET", "/").body
        assert until(demo.sessions)[0]["status"] == "running"


def test_building_without_node_says_so_in_one_line(source):
    done = build(source, "wheel", PATH="")
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1:] == [
        "Building Pilothouse from source needs Node 26+ and npm on PATH."
    ]
    assert "Traceback" not in done.stderr
