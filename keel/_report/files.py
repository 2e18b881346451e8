"""``--report``: JSON, or one web page that needs no network and runs no script."""

import dataclasses
import json
from html import escape
from pathlib import Path

from keel._fit import page as memory_page
from keel._fit.verdict import Verdict
from keel._memory import page
from keel._memory.tables import Table
from keel._run.findings import Findings

FORMAT_VERSION = 1


def write(path: Path, findings: Findings, verdict: Verdict) -> None:
    content = _json_of(findings, verdict) if path.suffix.lower() == ".json" else _page_of(findings, verdict)
    path.write_text(content, encoding="utf-8", errors="replace")


def _json_of(findings: Findings, verdict: Verdict) -> str:
    content = {
        "version": FORMAT_VERSION,
        "reports": findings.reports,
        "suppressed": [{"rule": rule, "count": count} for rule, count in findings.suppressed.items()],
        "notes": [],  # Readers of version 1 may expect the key.
        "fits": verdict.fits,
        "reason": verdict.reason,
        "memory": [dataclasses.asdict(answer) for answer in verdict.answers],
        "stand_ins": verdict.stand_ins,
        "sandbox": verdict.sandbox and verdict.sandbox.for_the_report(),
    }
    return json.dumps(content, indent=2) + "\n"


def _page_of(findings: Findings, verdict: Verdict) -> str:
    parts = [page.HEAD, "<title>Keel's report</title>"]
    parts += ["<h1>Reports</h1>"] * bool(findings.reports)
    for finding in findings.reports:
        parts += [f"<h3>Rank {finding['rank']}</h3>"] * (finding["rank"] is not None)
        parts.append(f"<pre>{escape(finding['text'])}</pre>")
    if rows := [(rule, f"{count:,}") for rule, count in findings.suppressed.items()]:
        parts.append(page.table(Table("Suppressed", ("rule", "reports"), list(rows))))
    return "\n".join([*parts, memory_page.render(verdict), "</html>\n"])
