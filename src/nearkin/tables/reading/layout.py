"""Find the table in a file's text: its separator, its first and last lines, and its header."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from nearkin.errors import InputError, listed, note
from nearkin.tables.reading.dates import is_date
from nearkin.tables.reading.gaps import is_missing
from nearkin.tables.reading.numbers import is_number

_SEPARATORS = "\t;|,"  # on equal evidence the first wins: a comma may be a decimal mark
_BLANKS = " "
_LONE_DECIMALS = re.compile(r"[^\d,;\t\n][^,;\t\n]*(?:\n+-?[\d.]+(?:,\d+)?)+")  # one name over 1,5
LONGEST_CELL = 1 << 24
_SAMPLE_RECORDS = 100
_SAMPLE_CHARACTERS = 200_000


class Layout(NamedTuple):
    """How a file's table is laid out."""

    separator: str
    width: int
    has_header: bool
    lines_before: int  # the text at hand
    first_line: int
    is_quoted: bool = True


class _Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def tidy_blanks(text: str, separator: str) -> str:
    """Where blanks are the separator, leave one between cells."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text)) if separator == _BLANKS else text


def find_layout(
    text: str, separator: str | None, header: bool | None, names: Collection[str]
) -> tuple[Layout, str]:
    """Give the layout, and the text from the table on. `names` are those that are expected."""
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to say it
        separator, text = separator or hint[1], text[hint.end() - 1 :]
    separator = separator or _find_separator(text)
    if separator == _BLANKS:
        text = _uncomment_header(tidy_blanks(text, separator))
    text = _name_row_labels(text, separator)
    sample = _sample(text, separator)
    if not sample:
        raise InputError("It is empty.")
    named = (place for place, each in enumerate(sample) if len(set(names) & set(each.cells)) > 1)
    first = min(_count_titles(sample), next(named, len(sample)))
    if first:
        titles = listed(" ".join(record.filled)[:60] for record in sample[:first])
        note(f"Skipped the text above the table, before line {sample[first].line}: {titles}.")
    table = sample[first:]
    width, usual = len(table[0].cells), _usual_width(table)
    if usual < width and not any(table[0].cells[usual:]):  # Only this line ends in separators.
        width = usual
        table[0] = table[0]._replace(cells=table[0].cells[:width])
    if header is None and set(names) & set(table[0].cells):
        header = True
    elif header is None and names and all(re.fullmatch(r"column_\d+", name) for name in names):
        header = False
    has_header = _has_header(table) if header is None else header
    layout = Layout(separator, width, has_header, table[0].line - 1, table[0].line)
    return layout, text.split("\n", layout.lines_before)[-1]


def check_widths(body: str, layout: Layout, is_last: bool) -> list[list[str]]:
    """Give every row's cells, or name the first line that does not fit the table."""
    rows: list[list[str]] = []
    remarks: list[_Record] = []
    for record in _records(body, layout.separator, layout.lines_before, True, layout.is_quoted):
        cells = record.cells
        if len(cells) < layout.width and is_last and _is_remark(record):
            remarks.append(record)
            continue
        if remarks or len(cells) < layout.width or any(cells[layout.width :]):
            line, cells = remarks[0] if remarks else record
            raise InputError(
                f"Line {line} has {len(cells)} cell(s), but line {layout.first_line} has "
                f"{layout.width}. Mend the line, or set separator if it is not "
                f"{layout.separator!r}."
            )
        rows.append(cells[: layout.width])
    if remarks:
        texts = listed(record.filled[0][:60] for record in remarks)
        note(f"Skipped the text below the table, from line {remarks[0].line}: {texts}.")
    return rows


def _records(
    text: str, separator: str, before: int = 0, strict: bool = False, is_quoted: bool = True
) -> Iterator[_Record]:
    """Yield the records that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=quoting,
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


def _name_row_labels(text: str, separator: str) -> str:
    """R writes quoted row labels with no cell above them."""
    if not text.startswith('"') or not text.startswith('"', text.find("\n") + 1):
        return text
    first, *rest = _sample(text, separator) or [_Record(1, [])]
    is_short = all(len(each.cells) == len(first.cells) + 1 and each.cells[-1] for each in rest)
    is_labelled = len({each.cells[0] for each in rest}) == len(rest) > 1
    return f'""{separator}{text}' if is_short and is_labelled and len(first.cells) > 1 else text


def _usual_width(sample: list[_Record]) -> int:
    """Give the width that holds the most cells, so that a few titles cannot outvote a few rows."""
    counts = Counter(len(record.cells) for record in sample)
    return max(counts, key=lambda width: counts[width] * min(width, 3))


def _find_separator(text: str) -> str:
    """Prefer the separator that gives even rows, and then the one that leaves whole numbers."""
    if _LONE_DECIMALS.fullmatch(text[:_SAMPLE_CHARACTERS].rstrip("-,\n")):
        return ";"
    evidence: dict[str, tuple[float, float]] = {}
    for separator in _SEPARATORS + _BLANKS:
        if (
            (separator != _BLANKS or not evidence)
            and separator in text
            and (sample := _sample(text, separator))
        ):
            width = _usual_width(sample)
            even = [record for record in sample if len(record.cells) == width]
            cells = [cell for record in (even[1:] or even)[-5:] for cell in record.filled]
            numbers = sum(map(is_number, cells)) / len(cells)
            if width > 1 and (separator != _BLANKS or numbers >= 0.5):
                evidence[separator] = len(even) / len(sample), numbers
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
        below = sample[count + 1]
        # A gap, and then a full row of names, shows that this is only a heading.
        is_heading = below.line > record.line + 1 and len(record.filled) < used == len(below.filled)
        is_heading &= not any(map(is_number, below.filled)) and any(
            map(is_number, sample[-1].filled)
        )
        if (
            2 * len(record.filled) > used
            and len(record.cells) >= width
            and not (commented or is_heading)
        ):
            break
        count += 1
    if not any(map(is_number, sample[count].filled)):
        return count
    remarks = itertools.takewhile(_is_remark, sample[:count])
    return sum(1 for _ in itertools.takewhile(lambda each: len(each.cells) < width, remarks))


def _is_figure(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _has_header(table: list[_Record]) -> bool:
    """The first row is a header unless it has a number or date above every column of them."""
    first, *rest = (record.cells for record in table)
    rest = [cells for cells in rest if len(cells) == len(first)] or [first]
    above_numbers = []
    for name, column in zip(first, zip(*rest, strict=True), strict=True):
        values = [cell for cell in column[:20] if not is_missing(cell)]
        if 2 * sum(map(_is_figure, values)) > len(values) and not is_missing(name):
            above_numbers.append(name)
    numbers = [name for name in above_numbers if _is_figure(name)]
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
