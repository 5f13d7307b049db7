"""`where`: a SQL condition on the stored rows.

SQLGlot parses it, and only the forms listed here become Polars expressions. Polars' own SQL would
open any file that a subquery names.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from nearkin.errors import InputError, choices
from nearkin.tables.reading import conform
from nearkin.tables.values import without_nan

LONGEST = 100_000  # characters
_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.NullSafeEQ: pl.Expr.eq_missing,
    exp.NullSafeNEQ: pl.Expr.ne_missing,
    exp.Is: pl.Expr.eq_missing,
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
    exp.Mod: lambda left, right: abs(left) % abs(right) * left.sign(),
}
_UNARY: dict[type, Callable[[pl.Expr], pl.Expr]] = {
    exp.Paren: lambda value: value,
    exp.Not: lambda value: ~value.cast(pl.Boolean),
    exp.Neg: operator.neg,
    exp.Abs: abs,
    exp.Lower: lambda text: text.str.to_lowercase(),
    exp.Upper: lambda text: text.str.to_uppercase(),
    exp.Length: lambda text: text.str.len_chars().cast(pl.Int64),
    exp.Year: lambda date: date.dt.year(),
    exp.Month: lambda date: date.dt.month().cast(pl.Int64),
    exp.Day: lambda date: date.dt.day().cast(pl.Int64),
}
_DATE_PARTS = {"YEAR": exp.Year, "MONTH": exp.Month, "DAY": exp.Day}


def rows_meeting(where: Any, frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Mark the rows for which the condition is true. As in SQL, a missing value meets none."""
    if not isinstance(where, str) or len(where) > LONGEST:
        raise InputError(
            f'where must be text such as "year < 1990", of at most {LONGEST:,} characters.'
        )
    try:
        translator = _Translator(frame)
        condition = translator.expression(_parse(where))
        result = pl.DataFrame(translator.used).select(condition).to_series()
        if result.dtype not in (pl.Boolean, pl.Null):
            raise InputError("It is a value, not a condition.")
    except (
        InputError,
        sqlglot.errors.SqlglotError,
        pl.exceptions.PolarsError,
        RecursionError,
        OverflowError,
    ) as error:
        found = getattr(error, "errors", None)
        cause = (
            f"It is not SQL, near {found[0]['highlight']!r}"
            if found
            else str(error).partition("\n")[0]
        )
        raise InputError(
            f"Cannot use the condition {where[:200]!r}. {cause.rstrip('.')}."
        ) from None
    return np.broadcast_to(result.cast(pl.Boolean).fill_null(False).to_numpy(), len(frame))


class _Names(sqlglot.Dialect):
    """Standard SQL, in which a name may be between backticks too."""

    class Tokenizer(sqlglot.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012


@functools.lru_cache(16)
def _parse(where: str) -> Any:
    if len(trees := sqlglot.parse(where, read=_Names)) != 1 or trees[0] is None:
        raise InputError("It must be one condition.")
    return trees[0]


class _Translator:
    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self.used = frame, dict[str, pl.Series]()

    def expression(self, node: Any, beside: Any = None) -> pl.Expr:
        """A quoted value takes the type of a column that it is `beside`, such as a date."""
        value = self._translate(node, beside)
        # Polars would compare a date with the count of days that 2021-06-01 subtracts to.
        is_dated = self._type_of(beside).is_temporal()
        if (
            is_dated
            and pl.LazyFrame(self.used).select(value).collect_schema().dtypes()[0].is_numeric()
        ):
            raise InputError(f"{beside.name!r} holds dates, which go in quotes: '2024-12-31'.")
        return value

    def _translate(self, node: Any, beside: Any) -> pl.Expr:
        kind, own = type(node), self.expression
        if kind is exp.Column and not node.table:
            column = self._column(node)
            self.used[name := str(self._frame.get_column_index(column.name))] = column
            return pl.col(name)
        if kind in (exp.Literal, exp.Boolean, exp.Null, exp.Cast):
            return pl.lit(self._values([node], beside)).first()
        if kind in (exp.And, exp.Or):
            joined = pl.all_horizontal if kind is exp.And else pl.any_horizontal
            return joined(own(each) for each in node.flatten())
        if kind is exp.Between:
            low, high = (own(node.args[end], node.this) for end in ("low", "high"))
            return own(node.this).is_between(low, high)
        if kind is exp.In and node.expressions:
            options, value = self._values(node.expressions, node.this), own(node.this)
            if options.has_nulls():
                raise InputError("Nothing is IN a list by being NULL. Use IS NULL.")
            own(node.expressions[0], node.this)  # to check its type
            if options.dtype.is_numeric() and self._type_of(node.this) != pl.String:
                is_whole = options.dtype.is_integer() and self._type_of(node.this).is_integer()
                common = pl.Int128 if is_whole else pl.Float64
                options, value = options.cast(common), value.cast(common)
            return value.is_in(options.implode())
        if kind in (exp.Like, exp.ILike) and node.expression.is_string:
            parts = (
                {"%": ".*", "_": "."}.get(each) or pl.escape_regex(each)
                for each in node.expression.this
            )
            found = own(node.this).str.contains(
                f"(?s{'i' * (kind is exp.ILike)})^{''.join(parts)}$"
            )
            return ~found if node.args.get("negate") else found
        if kind is exp.Extract and node.name.upper() in _DATE_PARTS:
            return _UNARY[_DATE_PARTS[node.name.upper()]](own(node.expression))
        if kind in _BINARY:
            found = _BINARY[kind](own(node.this, node.expression), own(node.expression, node.this))
            return ~found if node.args.get("negate") else found
        if kind in _UNARY:
            return _UNARY[kind](own(node.this))
        raise InputError(
            f"{node.sql()[:80]!r} is not allowed. Compare columns and values, with AND, OR, NOT, "
            "IN, BETWEEN, LIKE and IS NULL. Put a name with blanks between double quotes."
        )

    def _column(self, node: Any) -> pl.Series:
        names = self._frame.columns
        alike = (
            [node.name]
            if node.name in names
            else [each for each in names if each.lower() == node.name.lower()]
        )
        if len(alike) != 1:
            raise InputError(
                f"There is no column {node.name!r}; text goes between single quotes. "
                f"{choices(node.name, names)}"
            )
        column = without_nan(self._frame.get_column(alike[0]))
        if column.dtype.is_integer() and column.dtype != pl.UInt64:  # Narrow ones would overflow.
            return column.cast(pl.Int64)
        if column.dtype == pl.Datetime:
            return column.dt.cast_time_unit("us")
        return column.cast(pl.String) if column.dtype == pl.Enum else column

    def _type_of(self, node: Any) -> Any:
        return self._column(node).dtype if type(node) is exp.Column else pl.Null()

    def _values(self, nodes: list[Any], beside: Any) -> pl.Series:
        values, wanted = [], self._type_of(beside)
        for node in nodes:
            if (
                type(node) is exp.Cast
                and node.this.is_string
                and node.to.is_type("date", "timestamp")
            ):
                node, wanted = node.this, wanted if wanted.is_temporal() else pl.Datetime("us")
            if not (node.is_string or node.is_number or type(node) in (exp.Boolean, exp.Null)):
                raise InputError(f"{node.sql()[:80]!r} is not allowed here: it must be a value.")
            value = node.to_py()
            values.append(float(value) if node.is_number and not node.is_int else value)
        series = pl.Series(beside.name if beside else "", values, strict=False)
        if series.dtype == pl.String and wanted not in (pl.Null, pl.String):
            try:
                return conform(series.to_frame(), {series.name: wanted})[0].to_series()
            except InputError:
                form = "dates such as '2024-12-31'" if wanted.is_temporal() else wanted
                raise InputError(
                    f"{values[0]!r} cannot be compared with a column of {form}."
                ) from None
        return series.cast(wanted) if wanted == pl.Float32 and series.dtype.is_float() else series
