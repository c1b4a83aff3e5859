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
    actions = [key.strip() if isinstance(key, str) and key not in true else key for key in prices]
    _refuse_repeats(actions, name)
    if len(prices) == 1:
        return dict(zip(true, *prices.values()))
    return {label: dict(zip(actions, row)) for label, *row in zip(true, *prices.values())}


def _index_and_columns(table: Any, name: str) -> tuple[Any, Columns]:
    """Only pandas has an index, and only its headers may repeat or be other than text."""
    if hasattr(table, "coords"):
        table = table.to_pandas()
    if not hasattr(table, "iloc"):
        return None, nw.from_native(table, eager_only=True).to_dict(as_series=False)
    if table.ndim == 1:
        return table.index, {"price": table.tolist()}
    _refuse_repeats(plain(table.columns), name)
    if table.index.name not in (None, *table.columns) and not _is(_LABEL_HEADER, table.index.name):
        titled = [cells for key, cells in table.items() if _is(_LABEL_HEADER, key)]
        if titled and not any(map(_is_price, titled[0])):  # index_col=0 took another column
            table = table.reset_index()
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
    text = [
        key
        for key, cells in columns.items()
        if not (any(map(_is_price, cells)) or all(map(is_blank, cells)) or _is(_NOTES_HEADER, key))
    ]
    numeric = headers
    if row_numbers:  # prices can spell the classes by chance, so the index has the benefit of doubt
        numeric = [key for key in headers[:1] if locate([key], row_numbers) == [-1]]

    def lists_headers(key: Hashable) -> bool:
        others = [header for header in headers if header != key]
        return len(set(columns[key])) == len(columns[key]) and -1 not in locate(
            columns[key], others
        )

    found = [*filter(lists_headers, text), *titled, *filter(lists_headers, numeric)]
    if row_numbers and -1 not in locate(row_numbers, headers):
        return found
    return found + text + [key for key in headers[:1] if _is(_NO_HEADER, key)]


def _price_columns(columns: Columns, true: list, name: str) -> Columns:
    # A class's column stays even if empty: without it, a 2 x 2 matrix would read as prices.
    classes = {key for key, at in zip(columns, locate(columns, true)) if at >= 0}
    prices = {
        key: cells for key, cells in columns.items() if key in classes or _holds_prices(key, cells)
    }
    if not prices:
        raise ValueError(f"{name} is a table with no prices. {READING}")
    actions = [key for key in prices if key not in classes] if len(prices) > 1 else []
    for key in actions:
        if _is(_NO_HEADER, key):
            raise ValueError(f"{name} has a column of prices without a name. {READING}")
        if _is(_PRICE_HEADER, key):
            raise ValueError(
                f"{name} has numbers in the columns {list(prices)}, which would be read as "
                f"actions. For one price per class, keep only the labels and {key!r}."
            )
    return prices


def _holds_prices(header: Hashable, cells: list) -> bool:
    if _is(_NO_HEADER, header) and cells == list(range(len(cells))):
        return False  # the row numbers that to_csv writes
    return (all if _is(_NOTES_HEADER, header) else any)(map(_is_price, cells))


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
