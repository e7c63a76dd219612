"""Tables as text for a terminal, Markdown, LaTeX, HTML and CSV. Names stay text in each of them."""

import html
import re
from dataclasses import dataclass, field

import pandas as pd
from rich import box
from rich.table import Table as RichTable
from rich.text import Text

_INDENT = "  "
_LATEX_ROWS = 48
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*-"}  # Not arguments of \\, and no dash ligatures.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True, repr=False)
class Table:
    """Cells ready to print. The first `names` columns hold text and the rest numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    names: int
    bold: set[int] = field(default_factory=set)  # Rows. Their last name and first number stand out.
    grouped: bool = False  # Whether the first column names groups of rows, and is blank inside each.

    def stacked(self) -> "Table":
        """With each group's name on a row of its own, which fits a page or a terminal."""
        rows: list[list[str]] = []
        bold = set()
        for i, (group, name, *numbers) in enumerate(self.rows):
            rows += [[group] + [""] * len(numbers)] if group else []
            bold |= {len(rows)} if i in self.bold else set()
            rows.append([_INDENT + name, *numbers])
        return Table(self.caption, self.header[1:], rows, self.names - 1, bold)

    def is_bold(self, row: int, column: int) -> bool:
        return row in self.bold and column in (self.names - 1, self.names)

    @property
    def _full_caption(self) -> str:
        return self.caption + (" Bold: never beaten." if self.bold else "")

    def to_rich(self) -> RichTable:
        if self.grouped:
            return self.stacked().to_rich()
        table = RichTable(box=box.SIMPLE_HEAD, caption=Text(self.caption), caption_justify="left")
        table.show_edge, table.pad_edge, table.collapse_padding = False, False, True
        for column, title in enumerate(self.header):
            table.add_column(Text(title), justify="left" if column < self.names else "right", overflow="fold")
        for i, row in enumerate(self.rows):
            table.add_row(*(Text(cell, "bold" if self.is_bold(i, j) else "") for j, cell in enumerate(row)))
        return table

    def to_markdown(self) -> str:
        rule = [":--" if column < self.names else "--:" for column in range(len(self.header))]
        rows = [[self._markdown_cell(i, j) for j in range(len(row))] for i, row in enumerate(self.rows)]
        lines = ["| " + " | ".join(cells) + " |" for cells in [self.header, rule, *rows]]
        return "\n".join([*lines, "", _markdown_text(self._full_caption), ""])

    def to_latex(self) -> str:
        """A table for the booktabs package. One that would not fit a page goes on in further tables."""
        if self.grouped:
            return self.stacked().to_latex()
        starts = range(0, max(len(self.rows), 1), _LATEX_ROWS)
        return "\n".join(self._latex_page(range(len(self.rows))[start : start + _LATEX_ROWS]) for start in starts)

    def _latex_page(self, shown: range) -> str:
        columns = "l" * self.names + "r" * (len(self.header) - self.names)
        rows = [[self._latex_cell(i, j) for j in range(len(self.header))] for i in shown]
        header, *body = (" & ".join(cells) + r" \\" for cells in [[_latex_text(t) for t in self.header], *rows])
        caption = "Continued." if shown.start else _latex_text(self._full_caption)
        size = r"\scriptsize" if len(self.header) > 5 else r"\small"
        opening = [r"\begin{table}", rf"\caption{{{caption}}}", rf"\smallskip\centering{size}\tabcolsep=3pt"]
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}", ""])

    def to_html(self) -> str:
        """Styled inline, since a notebook may drop a style sheet. The classes keep MathJax away from names."""
        header = "".join(self._html_cell("th", title, j) for j, title in enumerate(self.header))
        rows = (self._html_row(i) for i in range(len(self.rows)))
        opening = f'<table class="tex2jax_ignore mathjax_ignore">\n<thead><tr>{header}</tr></thead>\n<tbody>'
        caption = f'<p style="max-width:48rem"><small>{html.escape(self._full_caption)}</small></p>'
        return "\n".join([opening, *rows, "</tbody></table>", caption])

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return self.to_markdown()

    def _html_row(self, i: int) -> str:
        cells = "".join(self._html_cell("td", cell, j, self.is_bold(i, j)) for j, cell in enumerate(self.rows[i]))
        starts_group = i > 0 and self.rows[i][0] and not self.rows[i - 1][0]
        return f'<tr style="border-top:1px solid #999">{cells}</tr>' if starts_group else f"<tr>{cells}</tr>"

    def _markdown_cell(self, row: int, column: int) -> str:
        cell = self.rows[row][column]
        text = _markdown_text(cell) if column < self.names else cell
        return f"**{text}**" if self.is_bold(row, column) else text

    def _latex_cell(self, row: int, column: int) -> str:
        cell = self.rows[row][column]
        text = _latex_text(cell) if column < self.names else _latex_numbers(cell)
        text = r"\quad " + text.lstrip() if text.startswith(_INDENT) else text
        return rf"{{\bfseries\boldmath {text}}}" if self.is_bold(row, column) else text

    def _html_cell(self, tag: str, cell: str, column: int, bold: bool = False) -> str:
        text = f"<strong>{html.escape(cell)}</strong>" if bold else html.escape(cell)
        return f'<{tag} style="text-align:{"left" if column < self.names else "right"}">{text}</{tag}>'


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(text, quote=False))


def _latex_text(text: str) -> str:
    return re.sub(r"(?<!\})\{-\}(?!\{)", "-", text.translate(_LATEX))


def _latex_numbers(cell: str) -> str:
    powers = re.sub(r"e([+-]?\d+)", lambda match: rf"{{\times}}10^{{{int(match[1])}}}", re.sub(r",(?=\d)", "{,}", cell))
    return "$" + powers.replace("inf", r"\infty").replace("%", r"\%").replace(" ", r"\ ") + "$" if cell else ""


def to_csv(frame: pd.DataFrame) -> str:
    """Full precision, with an apostrophe before any name that a spreadsheet would run as a formula."""
    names = frame.select_dtypes(exclude=["number", "bool"]).columns
    guarded = {name: frame[name].astype(str).str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True) for name in names}
    return frame.assign(**guarded).to_csv(index=False, lineterminator="\n")
