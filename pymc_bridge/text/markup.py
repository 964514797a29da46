"""A report in Markdown and LaTeX, in which every cell stays text."""

import re
from collections.abc import Callable, Sequence

from pymc_bridge.text.methods import Sentence
from pymc_bridge.text.references import Reference
from pymc_bridge.text.tables import Captioned

# The characters that a line of a small table holds, and those at which a column wraps.
LINE_CHARACTERS, WRAP = 86, 22

LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"$\sim$", "^": r"\textasciicircum{}", "±": r"$\pm$"}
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


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown(text: str) -> str:
    return _one_line(text).translate(MARKDOWN)


def _latex(text: str) -> str:
    """Two hyphens would become a dash."""
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(LATEX))


def _paragraph(sentences: Sequence[Sentence], escape: Callable[[str], str], cite: Callable[[Reference], str]) -> str:
    return " ".join("".join(escape(p) if isinstance(p, str) else cite(p) for p in parts) for parts in sentences)


def _cited(sentences: Sequence[Sentence]) -> list[Reference]:
    return sorted({part for parts in sentences for part in parts if isinstance(part, Reference)})


def markdown(sentences: Sequence[Sentence], tables: Sequence[Captioned], remarks: Sequence[str]) -> Text:
    blocks = [_paragraph(sentences, _markdown, lambda work: f" ({work.short} {work.year})")]
    for number, table in enumerate(tables, 1):
        header, *body = ([_markdown(cell) for cell in row] for row in table.rows)
        rule = [":--" if side == "l" else "--:" for side in table.alignment]
        lines = (f"| {' | '.join(row)} |" for row in [header, rule, *body])
        blocks += [f"Table {number}. {_markdown(table.caption)}", "\n".join(lines)]
    for title, items in (("Corrections and assumptions:", remarks), ("References:", _cited(sentences))):
        blocks += [title, "\n".join(f"- {_markdown(str(item))}" for item in items)] if items else []
    return MarkdownText("\n\n".join(blocks) + "\n")


def latex(sentences: Sequence[Sentence], tables: Sequence[Captioned], remarks: Sequence[str]) -> Text:
    entries = "".join(work.bibtex for work in _cited(sentences))
    bibliography = (
        "% Add pymc-bridge to your \\bibliography.\n"
        f"\\begin{{filecontents*}}[overwrite]{{pymc-bridge.bib}}\n{entries}\\end{{filecontents*}}"
    )
    labels = ", ".join(rf"\ref{{tab:{table.label}}}" for table in tables)
    paragraph = _paragraph(sentences, _latex, lambda work: rf"~\cite{{{work.key}}}")
    blocks = [bibliography, f"{paragraph} See Table{'s' * (len(tables) > 1)}~{labels}.", *map(_latex, remarks)]
    return Text("\n\n".join([*blocks, *map(_latex_table, tables)]) + "\n")


def _latex_table(table: Captioned) -> str:
    """A wide one is set in a smaller font, and its long texts share the width that is left."""
    widths = [max(map(len, cells)) + 2 for cells in zip(*table.rows, strict=True)]
    wraps = [width > WRAP and sum(widths) > LINE_CHARACTERS for width in widths]
    taken = sum(2 if wrap else width for width, wrap in zip(widths, wraps, strict=True))
    share = max((1 - taken / LINE_CHARACTERS) / max(sum(wraps), 1), 0.12)

    def set_cell(cell: str, wrap: bool) -> str:
        return (
            rf"\parbox[t]{{{share:.2f}\linewidth}}{{\raggedright {_latex(cell)}\strut}}" if wrap else _latex_cell(cell)
        )

    header, *body = (" & ".join(map(set_cell, row, wraps)) + r" \\" for row in table.rows)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            rf"\caption{{{_latex(table.caption)}}}\label{{tab:{table.label}}}",
            r"\smallskip\centering" + r"\scriptsize\setlength{\tabcolsep}{3pt}" * (sum(widths) > 70),
            rf"\begin{{tabular}}{{{table.alignment}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _latex_cell(cell: str) -> str:
    number = re.fullmatch(r"([<>] )?(-?\d[\d.]*)(?:e(-?\d+))?", cell)
    if number is None:
        return _latex(cell)
    return "$" + (number[1] or "") + number[2] + (rf"\times 10^{{{number[3]}}}" if number[3] else "") + "$"


FORMATS = {"markdown": markdown, "latex": latex}
