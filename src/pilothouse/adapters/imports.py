"""Tells when a package has been imported, so that a framework that is loaded late is gated too."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher:
    """Calls `then` after each import from `packages` that is not within another.

    Until the outermost one ends, the modules that `then` needs may be only half made.
    """

    def __init__(self, packages: Iterable[str], then: Callable[[], None]) -> None:
        self._prefixes, self._then = tuple(f"{package}." for package in packages), then
        #: For each thread that is in such an import: the top-level packages that it has run.
        self._importing: dict[int, set[str]] = {}

    def start(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{name}.".startswith(self._prefixes):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, self)  # type: ignore[assignment]
                return spec
        return None

    def execute(self, loader: Any, module: ModuleType) -> None:
        thread, package = threading.get_ident(), _package(module.__name__)
        if thread in self._importing:
            self._importing[thread].add(package)
            loader.exec_module(module)
            return
        self._importing[thread] = {package}
        try:
            loader.exec_module(module)
            self._then()
        finally:
            del self._importing[thread]

    def importers(self, name: str) -> set[int]:
        """The threads that are importing from this module's package, and will call `then`."""
        package = _package(name)
        return {thread for thread, run in self._importing.copy().items() if package in run}


def _package(name: str) -> str:
    return name.partition(".")[0]


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec, watcher: ImportWatcher) -> None:
        self._spec, self._loader, self._watcher = spec, spec.loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = self._loader
        module.__loader__ = self._loader  # type: ignore[assignment]
        self._watcher.execute(self._loader, module)
