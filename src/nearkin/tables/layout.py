"""Find the table in a file's text: its separator, its first and last lines, and its header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nearkin.errors import InputError, listed, note
from nearkin.tables.numbers import is_missing, is_number

_SEPARATORS = "\t;|,"  # on equal evidence the first wins: a comma may be a decimal mark
_BLANKS = " "
_SAMPLE_RECORDS = 100
_SAMPLE_CHARACTERS = 200_000


class Layout(NamedTuple):
    """How a file's table is laid out."""

    separator: str
    width: int
    has_header: bool
    lines_before: int


class _Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def find_layout(text: str, separator: str | None, header: bool | None) -> tuple[Layout, str]:
    """Give the layout, and the text of the table alone."""
    separator = separator or _find_separator(text)
    if separator == _BLANKS:
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
        text = _uncomment_header(text)
    sample = _sample(text, separator)
    if not sample:
        raise InputError("It is empty.")
    first = _count_titles(sample)
    if first:
        titles = listed(" ".join(record.filled)[:60] for record in sample[:first])
        note(f"Skipped the text above the table, before line {sample[first].line}: {titles}.")
    table = sample[first:]
    width, usual = len(table[0].cells), _usual_width(table)
    if usual < width and not any(table[0].cells[usual:]):  # Only this line ends in separators.
        width = usual
        table[0] = table[0]._replace(cells=table[0].cells[:width])
    has_header = _has_header(table) if header is None else header
    layout = Layout(separator, width, has_header, table[0].line - 1)
    return layout, text.split("\n", layout.lines_before)[-1].rstrip("\n")


def check_widths(body: str, layout: Layout) -> list[list[str]]:
    """Give every row's cells, or name the first line that does not fit the table."""
    rows: list[list[str]] = []
    remarks: list[_Record] = []
    for record in _records(body, layout.separator, layout.lines_before, strict=True):
        cells = record.cells
        if len(cells) < layout.width and _is_remark(record):
            remarks.append(record)
            continue
        if remarks or len(cells) < layout.width or any(cells[layout.width :]):
            line, cells = remarks[0] if remarks else record
            raise InputError(
                f"Line {line} has {len(cells)} cell(s), but line {layout.lines_before + 1} has "
                f"{layout.width}. Mend the line, or set separator if it is not "
                f"{layout.separator!r}."
            )
        rows.append(cells[: layout.width])
    if remarks:
        texts = listed(record.filled[0][:60] for record in remarks)
        note(f"Skipped the text below the table, from line {remarks[0].line}: {texts}.")
    return rows


def _records(text: str, separator: str, before: int = 0, strict: bool = False) -> Iterator[_Record]:
    """Yield the records that are not blank."""
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = before + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield _Record(line, cells)
            line = before + reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"Line {line} has a stray or unclosed quote ({error}).") from None


def _sample(text: str, separator: str) -> list[_Record]:
    # Whole lines, and enough of them however wide the table is.
    end = _SAMPLE_CHARACTERS
    for _ in range(8):
        end = text.find("\n", end) + 1 or len(text)
    return list(itertools.islice(_records(text[:end], separator), _SAMPLE_RECORDS))


def _uncomment_header(text: str) -> str:
    """NumPy writes the names as a comment, whose sign would pass for one more cell."""
    for above, below in itertools.pairwise(_sample(text, _BLANKS)):
        if above.cells[0] == "#" != below.cells[0] and len(above.cells) == len(below.cells) + 1:
            if all(map(is_number, below.cells)):
                *before, rest = text.split("\n", above.line - 1)
                return "\n".join([*before, rest[2:]])
            break
    return text


def _usual_width(sample: list[_Record]) -> int:
    """Give the width that holds the most cells, so that a few titles cannot outvote a few rows."""
    counts = Counter(len(record.cells) for record in sample)
    return max(counts, key=lambda width: counts[width] * min(width, 3))


def _find_separator(text: str) -> str:
    """Prefer the separator that gives even rows, and then the one that leaves whole numbers."""
    evidence = {}
    for separator in _SEPARATORS + _BLANKS:
        if sample := _sample(text, separator):
            width = _usual_width(sample)
            even = [record for record in sample if len(record.cells) == width]
            cells = [cell for record in even[-5:] for cell in record.filled]
            numbers = sum(map(is_number, cells)) / len(cells)
            if width > 1 and (separator != _BLANKS or numbers >= 0.5):
                evidence[separator] = len(even) / len(sample), numbers
    if len(evidence) > 1:
        evidence.pop(_BLANKS, None)
    evenest = max((evenness for evenness, _ in evidence.values()), default=0)
    if evenest < 0.3:
        return ","
    likely = [each for each, (evenness, _) in evidence.items() if evenness >= 0.6 * evenest]
    return max(likely, key=lambda each: evidence[each][::-1])


def _is_remark(record: _Record) -> bool:
    return len(record.filled) == 1 and not is_number(record.filled[0])


def _count_titles(sample: list[_Record]) -> int:
    """Count the sparse records above the table. Those with several cells need a header below."""
    width = _usual_width(sample)
    used = max(len(record.filled) for record in sample)
    count = 0
    while count < len(sample) - 1 and used > 1:
        record = sample[count]
        commented = record.cells[0].startswith("#") and len(record.cells) != width
        if 2 * len(record.filled) > used and len(record.cells) >= width and not commented:
            break
        count += 1
    if not any(map(is_number, sample[count].filled)):
        return count
    remarks = itertools.takewhile(_is_remark, sample[:count])
    return sum(1 for _ in itertools.takewhile(lambda each: len(each.cells) < width, remarks))


def _has_header(table: list[_Record]) -> bool:
    """The first row is a header unless it has a number above every column of numbers."""
    first, *rest = (record.cells for record in table)
    rest = [cells for cells in rest if len(cells) == len(first)] or [first]
    above_numbers = []
    for name, column in zip(first, zip(*rest, strict=True), strict=True):
        values = [cell for cell in column[:20] if not is_missing(cell)]
        if 2 * sum(map(is_number, values)) > len(values) and not is_missing(name):
            above_numbers.append(name)
    numbers = [name for name in above_numbers if is_number(name)]
    counting = len(numbers) > 2 and numbers == [str(place) for place in range(len(numbers))]
    if len(numbers) < len(above_numbers) or not numbers or counting:
        if numbers:
            note(
                f"Line {table[0].line} was taken as the header, though it holds numbers. "
                "Set header if that is wrong."
            )
        return True
    note(
        f"Line {table[0].line} holds numbers, so it was taken as data, and the columns are named "
        "column_1, column_2 and so on. Set header if that is wrong."
    )
    return False
