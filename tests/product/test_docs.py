"""The Python blocks of each page run, in order, as one program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import free_port

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["runtime", "control", "extending", "drift"])
def test_the_code_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    # Whatever serves the default port on this machine is left alone.
    elsewhere = f"watch(server_addr='127.0.0.1:{free_port()}', title="
    program = "\n".join(blocks).replace("watch(", elsewhere)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
