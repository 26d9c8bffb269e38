"""Writes the accepted files, a changelog and a delivery report. It reads no clock."""

import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from team import ASSETS, REPORT
from team.peer import Call
from team.wire import Json, Note


def handle(call: Call) -> Note:
    spec, dist, work = call.brief["spec"], Path(call.brief["dist"]), dict(call.note.data)
    files: dict[str, str] = work.pop("files")
    pages = [f"{page['id']}.html" for page in spec["pages"]]
    if missing := [page for page in pages if page not in files]:
        return Note("deploy.failed", f"No accepted work has {', '.join(missing)}.", {})
    report = {"version": 1, "project": spec["project"]["name"], "pages_copied": pages, **work}
    files = {
        REPORT: json.dumps(report, indent=2, ensure_ascii=False) + "\n",
        "delivery-report.md": _report(report),
        "CHANGELOG.md": _changelog(report),
        **files,
    }
    try:
        _write(dist, files)
    except OSError as error:
        return Note("deploy.failed", f"Can't write the site: {error}.", {})
    return Note("deploy.done", f"Deployed {len(pages)} pages.", {})


def _write(dist: Path, files: dict[str, str]) -> None:
    dist.mkdir(parents=True, exist_ok=True)
    if (dist / REPORT).exists():
        last = json.loads((dist / REPORT).read_bytes())["pages_copied"]
        for page in dist.glob("*.html"):
            if page.name in last:
                page.unlink()
    for name, text in files.items():
        (dist / name).write_bytes(text.encode())
    shutil.copytree(ASSETS, dist / "assets", dirs_exist_ok=True)


def _changelog(report: Json) -> str:
    lines = [f"# {_plain(report['project'])} changelog", "", f"## {report['finished_at'][:10]}", ""]
    for each in report["outcomes"]:
        if each["outcome"] == "accepted":
            lines.append(_plain(f"- {each['title']} ({each['actor']}): {', '.join(each['files'])}"))
    return "\n".join(lines) + "\n"


def _report(report: Json) -> str:
    times = f"from {report['started_at']} to {report['finished_at']}"
    lines = [
        f"# {_plain(report['project'])} delivery report",
        f"{len(report['pages_copied'])} pages, built {times}.",
        "## Outcomes",
        _table(report["outcomes"], "step", "actor", "title", "outcome", "notes"),
        "## Messages",
        _table(report["trace"], "step", "sender", "target", "kind", "human"),
    ]
    return "\n\n".join(lines) + "\n"


def _table(rows: list[Json], *columns: str) -> str:
    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(_plain(str(cell or '')) for cell in cells)} |"

    head = [line(name.capitalize() for name in columns), line(["---"] * len(columns))]
    return "\n".join(head + [line(row[name] for name in columns) for row in rows])


def _plain(text: str) -> str:
    """As Markdown that shows just this text."""
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))
