"""Tell a column's kind from its type, its name and its values, whatever their order."""

import re
from collections import Counter

import polars as pl

from nearkin.errors import BadCell
from nearkin.tables.reading.dates import is_date
from nearkin.tables.reading.gaps import is_missing
from nearkin.tables.reading.numbers import PADDED, is_number
from nearkin.tables.tokens import TAG_SEPARATORS

# Not kinds, but reasons to set a column aside.
IDENTIFIER, CONSTANT, UNUSABLE = "an identifier", "the same in every row", "of no usable type"

_ROW_NUMBERS = re.compile(r"|index|idx|order|row|row ?(number|num|no|name)s?|unnamed 0|level 0")
_IDENTIFIERS = re.compile(
    r"(.* )?(id|pid|uid|uuid|guid|key|isbn|isbn 1[03]|ean|sku|serial|ssn|url)"
)
_NUMBERED = re.compile(r"(.* )?(number|no|nr)")
_CODES = re.compile(r"(.* )?(code|zip|zipcode|postcode|postal|fips)")
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}
_SAMPLE = 400
_MANY = 20  # With fewer rows, values that all differ are no sign of anything.


def words_of(name: str) -> list[str]:
    """Split a name such as PassengerId or book_id."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]+", name)]


def is_constant(column: pl.Series) -> bool:
    """Tell whether a column cannot tell rows apart. Text that is either there or blank can."""
    if column.dtype.is_numeric():
        least, most = column.min(), column.max()  # They are NaN only if every value is.
        return bool(least == most or least != least)
    present = column.drop_nulls()
    is_flag = column.dtype in (pl.String, pl.Boolean) and 0 < len(present) < len(column)
    return not is_flag and present.head(100).n_unique() < 2 and present.n_unique() < 2


def guess_kind(column: pl.Series, is_unnamed: bool) -> str:
    """Give a kind, or a reason to set the column aside."""
    dtype = column.dtype
    if dtype in (pl.Object, pl.Binary, pl.Struct):
        return UNUSABLE
    if is_constant(column):
        return CONSTANT
    if dtype in (pl.List, pl.Array):
        inner = dtype.inner  # type: ignore[attr-defined]
        is_even = dtype == pl.Array or column.list.len().drop_nulls().n_unique() == 1
        is_vector = inner.is_float() or (inner.is_numeric() and is_even)
        return "vector" if is_vector else UNUSABLE if inner.is_nested() else "tags"
    if dtype.is_temporal():
        return "date" if dtype in (pl.Date, pl.Datetime) else "number"
    name = "" if is_unnamed else " ".join(words_of(column.name)) or column.name
    if dtype.is_numeric():
        return _guess_for_numbers(column, name)
    return _guess_for_text(column, name) if dtype == pl.String else "category"


def pair_places(names: list[str]) -> list[tuple[str, str]]:
    """Pair the names that differ only in saying latitude and longitude."""

    def stems(words: set[str]) -> dict[tuple[str, ...], str]:
        split = {name: words_of(name) for name in names}
        return {
            tuple(word for word in own if word not in words): name
            for name, own in split.items()
            if words & set(own)
        }

    easts = stems(_LONGITUDE)
    return [(name, easts[stem]) for stem, name in stems(_LATITUDE).items() if stem in easts]


def is_latitude(name: str) -> bool:
    """Tell whether a name says so."""
    return bool(_LATITUDE & set(words_of(name)))


def _guess_for_numbers(column: pl.Series, name: str) -> str:
    """Uniqueness alone shows nothing: prices and timestamps have it too."""
    numbers_rows = _ROW_NUMBERS.fullmatch(name) or _NUMBERED.fullmatch(name)
    is_code = _IDENTIFIERS.fullmatch(name) or _CODES.fullmatch(name)
    if not (numbers_rows or is_code) or not (column.cast(pl.Float64) % 1 == 0).all():
        return "number"
    distinct, count = column.drop_nulls().n_unique(), column.count()
    if not is_code:
        return IDENTIFIER if distinct == count else "number"
    return IDENTIFIER if _identifies(name, distinct, count) else "category"


def _identifies(name: str, distinct: int, count: int) -> bool:
    if _IDENTIFIERS.fullmatch(name):
        return distinct == count or (count >= _MANY and 2 * distinct > count)
    return count >= _MANY and distinct > 0.95 * count


def _guess_for_text(column: pl.Series, name: str) -> str:
    levels = column.drop_nulls().unique().sort()
    sample = [
        cell for cell in levels.gather_every(len(levels) // _SAMPLE + 1) if not is_missing(cell)
    ]
    if not sample:
        return "category"

    def share(pattern: str) -> float:
        return sum(re.match(pattern, cell) is not None for cell in sample) / len(sample)

    is_named = _IDENTIFIERS.fullmatch(name) or _CODES.fullmatch(name)
    if not is_named and not share(PADDED) and (kind := _guess_figures(column, levels, sample)):
        return kind
    if share(r"\[[-+\d.eE,\s]+\]$") == 1 and share(r".*\.") > 0.5:
        return "vector"
    if share(r"https?://\S+$") > 0.9 and len(levels) > _MANY:
        return IDENTIFIER
    if _holds_tags(levels, sample):
        return "tags"
    words = sum(len(re.findall(r"[^\s\u3040-\u9fff]+|\S", cell)) for cell in sample) / len(sample)
    if words >= 2.5 and (2 * len(levels) > column.count() or len(levels) > 100):
        return "text"
    if not _identifies(name, len(levels), column.count()):
        return "category"
    return "text" if words >= 1.5 and not is_named else IDENTIFIER


def _guess_figures(column: pl.Series, levels: pl.Series, sample: list[str]) -> str | None:
    """Recognise numbers or dates that are held as text. One slip must not make levels of them."""
    for kind, fits in ("number", is_number), ("date", is_date):
        if 2 * sum(map(fits, sample)) <= len(sample) or any(
            len(cell) > 18 and cell.isdecimal() for cell in sample
        ):
            continue
        odd = column.is_in([cell for cell in levels if not fits(cell) and not is_missing(cell)])
        if not odd.any():
            return kind
        if odd.sum() <= max(column.count() // 50, 1) and len(sample) > 3:
            row = int(odd.arg_max() or 0)
            fault = f"the text {column[row][:60]!r}, not a {kind},"
            raise BadCell(column.name, row, fault, "Make the column a category, mend the value")
    return None


def _holds_tags(levels: pl.Series, sample: list[str]) -> bool:
    """Tags are short, and recur in other company. The first part of a title does not."""
    lists = [parts for cell in sample if len(parts := re.split(TAG_SEPARATORS, cell)) > 1]
    pieces = [piece for parts in lists for piece in parts]
    if 10 * len(lists) < len(sample) or sum(len(each.split()) for each in pieces) > 2.6 * len(
        pieces
    ):
        return False
    # "Salem, OR" always has two parts, and no part is ever in both places.
    is_fixed = len(lists) == len(sample) and len({len(parts) for parts in lists}) == 1
    firsts, others = (
        {each.strip() for parts in lists for each in parts[cut]}
        for cut in (slice(1), slice(1, None))
    )
    if is_fixed and not firsts & others and all("," in cell for cell in sample):
        return False
    every = levels.str.replace_all(TAG_SEPARATORS, ",").str.split(",").explode()
    uses = Counter(dict(every.str.strip_chars(" []{}'\"").value_counts().iter_rows()))
    return 5 * sum(uses[parts[0].strip(" []{}'\"")] > 1 for parts in lists) >= len(lists)
