"""A query as a chain of SELECTs, each of which names values for the later ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from nmfspark.blocks.matrix import Array
from nmfspark.errors import InputError
from nmfspark.sql.dialects import Dialect
from nmfspark.sql.syntax import Expr, Syntax, number, products, total

PREFIX = "_nmf_"  # of every name that the query makes up
SMALLER = "Train with fewer features or a lower k, or score with transform."
_ROW, _SOURCE, _SCORES = (f"{PREFIX}{name}" for name in ("row", "source", "scores"))


def require_within(dialect: Dialect, count: int, limit: int | None, what: str, remedy: str) -> None:
    if limit is not None and count > limit:
        raise InputError(
            f"This model's SQL would have {count:,} {what}, and the limit for {dialect.name} is "
            f"{limit:,}. {remedy}"
        )


@dataclass
class _Step:
    values: dict[str, Expr] = field(default_factory=dict)
    grouped: bool = False
    join: exp.Join | None = None


class Steps:
    """`add` names values in the current step, and they can be used after `next`."""

    def __init__(self, sql: Syntax, table: exp.Table) -> None:
        self.sql, self.table = sql, table
        self._steps = [_Step()]
        self._tables: list[exp.CTE] = []
        self._counts: Counter[str] = Counter()

    def next(self, grouped: bool = False, join: exp.Join | None = None) -> None:
        """Start a step. A `grouped` one groups by the earlier values that are still needed."""
        if not self._steps[-1].values:
            self._steps.pop()
        self._steps.append(_Step({}, grouped, join))

    def add(self, letter: str, value: Expr) -> Expr:
        self._counts[letter] += 1
        name = f"{PREFIX}{letter}{self._counts[letter]}"
        self._steps[-1].values[name] = value
        return exp.column(name)

    def step(self, letter: str, values: Iterable[Expr]) -> list[Expr]:
        """Name these values in a step of their own."""
        values = list(values)
        self.next()
        return [self.add(letter, value) for value in values]

    def times(
        self, letter: str, values: Iterable[Expr], matrix: Array, where: Expr | None = None
    ) -> list[Expr]:
        """Name the values in a step, and give values × matrix. Only rows `where` will use it."""
        sql, values = self.sql, list(values)
        if not (sql.dialect.dot and values):
            named = self.step(letter, values)
            return [total(products(named, weights)) for weights in matrix.T]
        array: Expr = exp.Array(expressions=values)
        if where:  # DuckDB's product refuses a batch in which any array is null
            array = sql("CASE WHEN used THEN x ELSE [] END", used=where, x=array)
        (array,) = self.step(letter, [array])
        arrays = (exp.Array(expressions=[*map(number, weights)]) for weights in matrix.T)
        return [sql(sql.dialect.dot, x=array, weights=weights) for weights in arrays]

    def define(self, name: str, query: exp.Select) -> None:
        self._tables.append(_named(name, query))

    def select(self, results: Sequence[Expr]) -> exp.Select:
        """Only these results."""
        return self._chain(results, self.table)

    def select_with_table(self, results: Sequence[Expr]) -> exp.Select:
        """The table's columns, and then these results."""
        way = self.sql.dialect.keeps_columns
        if way == "star":
            own = [exp.column(name) for step in self._steps for name in step.values]
            return self._chain([exp.Star(except_=own), *results], self.table, star=True)
        if way == "struct":
            self._steps[0].values[_ROW] = self.sql("STRUCT(*)")
            return self._chain([_all_of(_ROW), *results], self.table)
        scores = self._chain(results, None).subquery(_SCORES, copy=False)
        return (
            exp.select(_all_of(_SOURCE), _all_of(_SCORES))
            .from_(exp.alias_(self.table, _SOURCE, table=True), copy=False)
            .join(exp.Join(this=exp.Lateral(this=scores), kind="CROSS"), copy=False)
        )

    def _chain(
        self, results: Sequence[Expr], table: exp.Table | None, star: bool = False
    ) -> exp.Select:
        dialect = self.sql.dialect
        remedy = "Train a shallower network, or score with transform."
        require_within(dialect, len(self._steps), dialect.max_steps, "steps", remedy)
        names = [f"{PREFIX}step{number}" for number in range(1, len(self._steps) + 1)]
        sources = [table, *map(exp.to_table, names)]
        needed, chain = _used(results), []
        for step, name, source in reversed([*zip(self._steps, names, sources)]):
            values = {key: value for key, value in step.values.items() if star or key in needed}
            carried = [key for key in needed if key not in values]
            width = self._counts.total() if star else len(needed)
            require_within(dialect, width, dialect.max_columns, "columns", SMALLER)
            columns: list[Expr] = [exp.Star()] if star else [*map(exp.column, carried)]
            columns += [exp.Alias(this=v, alias=exp.to_identifier(k)) for k, v in values.items()]
            query = exp.Select(expressions=columns, from_=source and exp.From(this=source))
            if step.join:
                query.set("joins", [step.join])
            if step.grouped:
                query.set("group", exp.Group(expressions=[*map(exp.column, carried)]))
            if dialect.keeps_columns == "lateral":
                # Or PostgreSQL would paste each value's expression wherever it is used.
                query.offset(0, copy=False)
            chain.append(_named(name, query))
            needed = dict.fromkeys(carried) | _used([*values.values(), step.join])
        return exp.Select(
            expressions=list(results),
            from_=exp.From(this=sources[-1]),
            with_=exp.With(expressions=[*self._tables, *reversed(chain)]),
        )


def _used(values: Iterable[Expr | None]) -> dict[str, None]:
    """The names of the earlier values that these read, in order."""
    columns = (column for value in values if value for column in value.find_all(exp.Column))
    names = (column.table if column.is_star else column.name for column in columns)
    return dict.fromkeys(name for name in names if name.startswith(PREFIX))


def _all_of(name: str) -> Expr:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(name))


def _named(name: str, query: exp.Select) -> exp.CTE:
    return exp.CTE(this=query, alias=exp.TableAlias(this=exp.to_identifier(name)))
