"""The verdict as a part of the report's web page."""

from html import escape

from keel._fit import text
from keel._fit.verdict import Verdict
from keel._memory import page


def render(verdict: Verdict) -> str:
    parts = ["<h1>Will it fit?</h1>", _as_advice(text.headline_of(verdict))]
    for index, answer in enumerate(verdict.answers):
        allocated, reserved = zip(*answer.timeline or [(0, 0)], strict=True)
        parts += [
            *[_as_advice(text.sentences_on(answer))] * (index > 0),
            page.timeline("allocated", allocated, reserved, answer.events),
            *(page.table(table, "words") for table in text.tables_of(answer)),
            *(f"<p>{escape(remark)}</p>" for remark in text.remarks_on(answer)),
        ]
    return "\n".join([*parts, *(f"<p>{escape(remark)}</p>" for remark in text.closing_remarks(verdict))])


def _as_advice(sentences: list[str]) -> str:
    words = "\n".join(sentences)
    return page.advice(words[0].upper() + words[1:])
