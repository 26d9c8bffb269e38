"""Tells when a package has been imported, so that a framework that is loaded late is gated too."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

#: Within `then` or one of our own modules, no import leads to `then`.
_OURS = "pilothouse"


class ImportWatcher:
    """Calls `then` after each import from `packages` that is not within another of its package.

    Until the outermost one ends, the modules that `then` needs may be only half made.
    """

    def __init__(self, packages: Iterable[str], then: Callable[[], None]) -> None:
        self._prefixes, self._then = tuple(f"{package}." for package in packages), then
        #: For each thread that is in such an import: the top-level packages, outermost first.
        self._importing: dict[int, tuple[str, ...]] = {}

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
        within = self._importing.get(thread, ())
        try:
            self._importing[thread] = (*within, package)
            loader.exec_module(module)
            if package not in within and _OURS not in within:
                self._importing[thread] = (*within, package, _OURS)
                self._then()
        finally:
            if within:
                self._importing[thread] = within
            else:
                del self._importing[thread]

    def will_call_later(self, name: str) -> bool:
        """Whether this module's package is being imported, by an import that `then` isn't for."""
        package, importing = _package(name), self._importing.copy()
        ended = importing.get(threading.get_ident(), ())[-2:] == (package, _OURS)
        return not ended and any(package in packages for packages in importing.values())

    def busy_elsewhere(self, name: str) -> bool:
        """Whether another thread is importing from this module's package."""
        importing = self._importing.copy()
        importing.pop(threading.get_ident(), None)
        return any(_package(name) in packages for packages in importing.values())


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
