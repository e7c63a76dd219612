"""Read other people's results from a frame or a CSV file, into plain columns of text and numbers."""

import csv
import io
import math
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

MAX_BYTES = 2**27
TEXTS, COUNTS = ("method", "function"), ("dim", "instance", "trial", "trials", "max_evals", "solved_at")
REALS = ("error", "mean", "std")
_ALIASES = {"algorithm": "method", "dimension": "dim", "runs": "trials", "run": "trial", "evaluations": "max_evals"}
_NEEDED = "The columns method, function and dim are needed, and either error, or mean and std."
_MOST_TITLES = 50  # Lines above the header.
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"


def read_results(source: Any, decimal: str | None) -> pd.DataFrame:
    """The known columns. The index names each row as its owner would look for it, and an empty cell is NaN."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but it is {decimal!r}.")
    if isinstance(source, str | os.PathLike):
        table, separator = _read_file(Path(source).expanduser())
    else:
        table, separator = pd.DataFrame(source).rename(index="row {!r}".format), ","
    table = table.rename(columns=_column)
    table = table.loc[:, table.columns.isin([*TEXTS, *COUNTS, *REALS, "optimum"])]
    if twice := list(table.columns[table.columns.duplicated()]):
        raise ValueError(f"There are two columns for {twice[0]}. Keep one.")
    if not {*TEXTS, "dim"} <= set(table) or not {"error", "mean"} & set(table):
        raise ValueError(f"{_NEEDED} Of those, the table has {', '.join(table.columns) or 'none'}.")
    decimal = decimal or _decimal_mark(table, separator)
    return pd.DataFrame({name: _parsed(name, table[name], decimal) for name in table}, table.index)


def _column(name: Any) -> str:
    key = re.sub(r"[-\s]+", "_", str(name).strip().lower())
    return _ALIASES.get(key, key)


def _read_file(path: Path) -> tuple[pd.DataFrame, str]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES >> 20} MiB. Read it with pandas, and pass the frame.")
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    for skipped, line in enumerate(lines[:_MOST_TITLES]):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if {*TEXTS} <= set(map(_column, header)):
                return _rows(path, lines, skipped, header, separator), separator
    raise ValueError(f"{path} has no line of headings that can be read. {_NEEDED}")


def _rows(path: Path, lines: list[str], skipped: int, header: list[str], separator: str) -> pd.DataFrame:
    reader, rows = csv.reader(lines[skipped + 1 :], delimiter=separator, skipinitialspace=True, strict=True), {}
    try:
        for cells in reader:
            place = f"line {skipped + 1 + reader.line_num} of {path.name}"
            if "".join(cells[len(header) :]).strip():
                raise ValueError(f"There are more cells than headings in {place}. Quote any cell with a {separator!r}.")
            if "".join(cells).strip() and cells != header:
                rows[place] = (cells + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise ValueError(f"Line {skipped + 1 + reader.line_num} of {path} cannot be read: {error}.") from None
    return pd.DataFrame(list(rows.values()), list(rows), header, object)


def _decimal_mark(table: pd.DataFrame, separator: str) -> str:
    """The mark that some number shows to be the decimal one, as 0,5 does and 1,500 does not."""
    cells = [cell for name in REALS if name in table for cell in table[name].items() if isinstance(cell[1], str)]
    marked = [(place, text.strip()) for place, text in cells if "." in text or "," in text]
    for _, text in marked:
        if not any(re.fullmatch(_GROUPED.format(mark), text) for mark in ".,"):
            return max(".,", key=text.rfind)
    for place, text in marked:
        if "," in text or separator == ";":
            raise ValueError(f"{text!r} in {place} may have a decimal mark or mark thousands. Pass decimal='.' or ','.")
    return "."


def _parsed(name: str, cells: pd.Series, decimal: str) -> list[Any]:
    if name in TEXTS:
        return [_text(cell) for cell in cells]
    found = []
    for place, cell in cells.items():
        try:
            found.append(number := _number(cell, decimal, name in COUNTS))
        except (ValueError, TypeError):
            raise ValueError(f"{name} must be a number, but in {place} it is {cell!r}.") from None
        if name in COUNTS and not math.isnan(number) and not (number.is_integer() and -1 <= number < 2**53):
            raise ValueError(f"{name} must be a whole number that is not negative, but in {place} it is {cell!r}.")
    return found


def _text(cell: Any) -> str:
    text = "" if pd.isna(cell) else f"{cell:g}" if isinstance(cell, float) else str(cell).strip()
    return re.sub(r"^'(?=\s*[=+\-@])", "", text)  # As `to_csv` guards a name against spreadsheets.


def _number(cell: Any, decimal: str, whole: bool) -> float:
    if not isinstance(cell, str):
        return math.nan if pd.isna(cell) else float(cell)
    text, grouping = cell.strip().replace("−", "-"), ",' \u00a0\u202f" if decimal == "." else ".' \u00a0\u202f"
    integer, mark, fraction = text.partition(decimal)
    if whole and re.fullmatch(_GROUPED.format("," if decimal == "," else " "), text):
        raise ValueError(text)  # 300,000 beside decimal commas.
    if re.fullmatch(_GROUPED.format(grouping), integer):
        integer = re.sub(f"[{grouping}]", "", integer)
    if "_" in text or "." in integer:
        raise ValueError(text)
    return float(integer + "." * len(mark) + fraction) if text else math.nan
