"""Paragraphs and tables in Markdown and LaTeX, in which every cell stays text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Rows = Sequence[Sequence[str]]

LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    # A bracket or a star would be read as an argument of the row break before it.
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
)
MARKDOWN = str.maketrans({char: "\\" + char for char in "\\`*_[]|~$#^"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Text(str):
    """A string that shows as itself, without quotes, at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class MarkdownText(Text):
    def _repr_markdown_(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Markup:
    escape: Callable[[str], str]
    layout: Callable[[Rows], str]
    item: str
    kind: type[Text]

    def table(self, rows: Rows) -> str:
        """The first row is the header."""
        return self.layout([[self.escape(cell) for cell in row] for row in rows])


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown_table(rows: Rows) -> str:
    rule = [":--", *["--:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def _latex_table(rows: Rows) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join(
        [r"\begin{center}", begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{center}"]
    )


def _latex(text: str) -> str:
    """Two hyphens would become a dash."""
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(LATEX))


FORMATS = {
    "markdown": Markup(lambda text: _one_line(text).translate(MARKDOWN), _markdown_table, "- ", MarkdownText),
    "latex": Markup(_latex, _latex_table, r"\par\noindent ", Text),
}
