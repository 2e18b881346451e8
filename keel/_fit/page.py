"""The answers as a part of the report's web page."""

from html import escape

from keel._cli.memory import page
from keel._fit import text
from keel._fit.answer import Answer


def render(answers: list[Answer]) -> str:
    parts = ["<h1>Will it fit?</h1>"]
    for answer in answers:
        first, *rest = text.verdict_of(answer)
        allocated, reserved = zip(*answer.timeline or [(0, 0)], strict=True)
        parts += [
            page.advice("\n".join([first[0].upper() + first[1:], *rest])),
            page.timeline("allocated", allocated, reserved, answer.events),
            *(page.table(table, "words") for table in text.tables_of(answer)),
            *(f"<p>{escape(remark)}</p>" for remark in text.remarks_on(answer)),
        ]
    return "\n".join(parts)
