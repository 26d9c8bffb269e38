"""Builds the console into the package, for the wheel and the sdist alike."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STATIC = "src/pilothouse/server/static"


class ConsoleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        built = (root / STATIC / "index.html").exists()
        # An sdist ships it built, and a checkout that is edited in place rebuilds it with make.
        if built and (version == "editable" or (root / "PKG-INFO").exists()):
            return
        npm = shutil.which("npm")
        if npm is None or shutil.which("node") is None:
            raise SystemExit("Building Pilothouse from source needs Node 26+ and npm on PATH.")
        console = root / "console"
        installed = console / "node_modules/.package-lock.json"
        lock = console / "package-lock.json"
        if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
            subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=console, check=True)
        subprocess.run([npm, "run", "build"], cwd=console, check=True)
