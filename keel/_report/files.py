"""``--report``: JSON, or one web page that needs no network and runs no script."""

import dataclasses
import json
from html import escape
from pathlib import Path

from keel._cli.memory import page
from keel._cli.memory.tables import Table
from keel._fit import page as memory_page
from keel._fit.answer import Answer
from keel._report.findings import Findings

FORMAT_VERSION = 1


def write(path: Path, findings: Findings, answers: list[Answer]) -> None:
    content = _json_of(findings, answers) if path.suffix.lower() == ".json" else _page_of(findings, answers)
    path.write_text(content, encoding="utf-8", errors="replace")


def _json_of(findings: Findings, answers: list[Answer]) -> str:
    content = {
        "version": FORMAT_VERSION,
        "reports": findings.reports,
        "suppressed": [{"rule": rule, "count": count} for rule, count in findings.suppressed.items()],
        "notes": findings.notes,
        "fits": all(answer.fits for answer in answers) if answers else None,
        "memory": [dataclasses.asdict(answer) for answer in answers],
    }
    return json.dumps(content, indent=2) + "\n"


def _page_of(findings: Findings, answers: list[Answer]) -> str:
    parts = [page.HEAD, "<title>Keel's report</title>"]
    for title, found in (("Reports", findings.reports), ("Notes", findings.notes)):
        parts += [f"<h1>{title}</h1>"] * bool(found)
        for finding in found:
            parts += [f"<h3>Rank {finding['rank']}</h3>"] * (finding["rank"] is not None)
            parts.append(f"<pre>{escape(finding['text'])}</pre>")
    if rows := [(rule, f"{count:,}") for rule, count in findings.suppressed.items()]:
        parts.append(page.table(Table("Suppressed", ("rule", "reports"), list(rows))))
    if answers:
        parts.append(memory_page.render(answers))
    elif not findings.used_the_device:
        parts.append("<p>The program never used the device.</p>")
    return "\n".join([*parts, "</html>\n"])
