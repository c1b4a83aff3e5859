"""Costs that come as a table or a Series of any library, often straight from a spreadsheet."""

import re
from collections.abc import Hashable
from typing import Any

import narwhals as nw

from .labels import is_missing, locate, plain, spelling

READING = (
    "If it comes from a file, check the sep, decimal, thousands, skiprows and index_col arguments "
    "of pandas.read_csv."
)

_LABEL_HEADER = re.compile(r"(true|actual)([ _](class|label))?|class|label|truth", re.IGNORECASE)
_NOTES_HEADER = re.compile(r"(note|comment|remark|description)s?", re.IGNORECASE)
_PRICE_HEADER = re.compile(r"(price|cost)s?", re.IGNORECASE)
_NO_HEADER = re.compile(r"(Unnamed: \d+)?")
# "1,200", "$5", "5 EUR" or "#DIV/0!": a price that was misread, which must not pass for a note.
_MISREAD_PRICE = re.compile(r"\W*[A-Z]{0,3}\W*\d[\d\W]*[a-zA-Z]{0,5}\W*|#[A-Z].*")

Columns = dict[Hashable, list]


def is_frame(table: Any) -> bool:
    has_coordinates = bool(getattr(table, "coords", None))  # an xarray
    return hasattr(table, "iloc") or has_coordinates or nw.dependencies.is_into_dataframe(table)


def is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def read_frame(table: Any, name: str) -> dict:
    """{label: price} or {true: {action: price}}, without empty margins and notes."""
    index, columns = _index_and_columns(table, name)
    columns = {key: cells for key, cells in columns.items() if not _is(_NOTES_HEADER, key)}
    rows = [at for at, row in enumerate(zip(*columns.values())) if any(map(_is_price, row))]
    if not rows:
        raise ValueError(f"{name} is a table with no prices. {READING}")
    columns = {key: [cells[at] for at in rows] for key, cells in columns.items()}
    true = _take_labels(columns, index, rows, name)
    if any(map(is_blank, true)):
        raise ValueError(
            f"{name} has a row without a label. Label or remove it; for a class named 'NA' or "
            f"'None', pass keep_default_na=False to pandas.read_csv. {READING}"
        )
    _refuse_repeats(true, name)
    prices = _price_columns(columns, true, name)
    if len(prices) == 1:
        return dict(zip(true, *prices.values()))
    return {label: dict(zip(prices, row)) for label, *row in zip(true, *prices.values())}


def _index_and_columns(table: Any, name: str) -> tuple[Any, Columns]:
    """Only pandas has an index, and only its headers may repeat or be other than text."""
    if hasattr(table, "coords"):
        table = table.to_pandas()
    if not hasattr(table, "iloc"):
        return None, nw.from_native(table, eager_only=True).to_dict(as_series=False)
    if table.ndim == 1:
        return table.index, {"price": table.tolist()}
    _refuse_repeats(plain(table.columns), name)
    return table.index, dict(zip(plain(table.columns), (c.tolist() for _, c in table.items())))


def _take_labels(columns: Columns, index: Any, rows: list[int], name: str) -> list:
    """The true classes: the index if it was set, or else a column, which is then removed."""
    indexed = [] if index is None else plain(index[rows])
    if index is not None and index.name is not None and not all(map(is_blank, indexed)):
        return indexed
    numbered = indexed == rows and all(type(label) is int for label in indexed)
    if not (numbered or all(map(is_blank, indexed))):
        return indexed
    found = _label_columns(columns, indexed if numbered else [])
    if found and len(columns) > 1:
        return columns.pop(found[0])
    if numbered:
        return indexed
    headers = list(columns)
    spelt: list = [spelling(header) for header in headers]
    if len(headers) == len(rows) and len(set(map(type, spelt))) == 1 and spelt == sorted(spelt):
        return headers  # the rows are in this order whether they follow the columns or are sorted
    raise ValueError(
        f'{name} has the columns {headers}, but none names its rows. Add a column "true" that '
        "holds the true classes."
    )


def _label_columns(columns: Columns, row_numbers: list) -> list[Hashable]:
    """The columns that could hold the true classes, the likeliest first."""
    headers = list(columns)
    # Beside "false", the header "true" is a class.
    classes_are_flags = any(spelling(header) is False for header in headers)
    titled = [
        key
        for key in headers
        if _is(_LABEL_HEADER, key) and not (classes_are_flags and spelling(key) is True)
    ]
    text = [key for key, cells in columns.items() if not any(map(_is_price, cells))]
    text = [key for key in text if not all(map(is_blank, columns[key]))]
    # Prices can spell the classes by chance, so where there is an index they must come first.
    eligible = [*text, *(headers[:1] if row_numbers else headers)]
    matching = [
        key
        for key in eligible
        if -1 not in locate(columns[key], [header for header in headers if header != key])
        and len(set(columns[key])) == len(columns[key])
    ]
    if row_numbers and -1 not in locate(row_numbers, headers):
        return titled + matching
    return titled + matching + text + [key for key in headers[:1] if _is(_NO_HEADER, key)]


def _price_columns(columns: Columns, true: list, name: str) -> Columns:
    # A class's column stays even if empty: without it, a 2 x 2 matrix would read as prices.
    prices = {
        key: cells
        for (key, cells), at in zip(columns.items(), locate(columns, true))
        if at >= 0 or (any(map(_is_price, cells)) and not _numbers_rows(key, cells))
    }
    if not prices:
        raise ValueError(f"{name} is a table with no prices. {READING}")
    for key, at in zip(prices, locate(prices, true)):
        if at < 0 and len(prices) > 1 and _is(_NO_HEADER, key):
            raise ValueError(f"{name} has a column of prices without a name. {READING}")
        if at < 0 and len(prices) > 1 and _is(_PRICE_HEADER, key):
            raise ValueError(
                f"{name} has numbers in the columns {list(prices)}, which would be read as "
                f"actions. For one price per class, keep only the labels and {key!r}."
            )
    return prices


def _numbers_rows(header: Hashable, cells: list) -> bool:
    return _is(_NO_HEADER, header) and cells == list(range(len(cells)))


def _is_price(cell: Any) -> bool:
    if isinstance(cell, str):
        return type(spelling(cell)) in (int, float) or _is(_MISREAD_PRICE, cell)
    return hasattr(cell, "__float__") and not isinstance(cell, bool) and not is_missing(cell)


def _is(pattern: re.Pattern, text: Any) -> bool:
    return isinstance(text, str) and pattern.fullmatch(text.strip()) is not None


def _refuse_repeats(labels: list, name: str) -> None:
    if len(set(labels)) < len(labels):
        repeated = [label for label in dict.fromkeys(labels) if labels.count(label) > 1]
        raise ValueError(f"{name} names {repeated} more than once.")
