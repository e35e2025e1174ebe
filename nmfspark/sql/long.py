"""A table in long form: its lines are joined to a table of weights, and summed for each row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from nmfspark.blocks.matrix import Array
from nmfspark.data.columns import NULL_FEATURE
from nmfspark.errors import InputError, quoted_list
from nmfspark.sql.cells import INFINITY, as_numbers, scaled
from nmfspark.sql.encoder import ACTIVATIONS, Encoder
from nmfspark.sql.steps import PREFIX, SMALLER, Steps, require_within
from nmfspark.sql.syntax import Expr, number, products, text, total

_MAX_TABLE_CELLS = 1_000_000
_WEIGHTS = f"{PREFIX}weights"
# Each database spells a double its own way, so it spells both sides of the join.
_RESPELT = "'#' || CAST(CAST(CAST(x AS TEXT) AS DOUBLE) AS TEXT)"


class LongRows:
    """After `sums`, a row has one line, and one more for each of its missing cells."""

    def __init__(self, steps: Steps, encoder: Encoder, long: Sequence[str]) -> None:
        self.steps, self.encoder = steps, encoder
        sql, model = steps.sql, encoder.model
        if [source.kind for source in model.layout.inputs] != ["entries"]:
            raise InputError(
                f"This model reads the columns {quoted_list(model.layout.columns)}, not long form. "
                "Leave out long."
            )
        self._names = model.layout.inputs[0].names
        self._columns: dict[bytes, tuple[str, Array]] = {}  # of the table of weights
        # The features of the positive half, and of the negative one if there is any.
        self._halves = np.split(np.arange(len(encoder.sources)), [len(self._names)])
        self._halves = [half for half in self._halves if len(half)]
        named = [name for name in self._names if name != NULL_FEATURE]
        self._fractions = len(set(as_numbers(n for n in named if "." in n))) == len(named)

        *ids, feature, value = map(sql.column, long)
        self.ids = [steps.add("id", column) for column in ids]
        key, x = steps.add("key", self._key(feature)), steps.add("x", sql.number_of(value))
        steps.next(grouped=True)  # by the ids and the key
        x = steps.add("x", sql("SUM(x)", x=x))

        steps.next(join=self._join(key))
        is_known = sql("name IS NOT NULL", name=exp.column("name", _WEIGHTS))
        z = scaled(sql, model.scaling, x, self._weight)
        z = steps.add("z", sql("CASE WHEN known THEN z END", known=is_known, z=z))
        is_infinite = f"CASE WHEN known AND ABS(x) = {INFINITY} THEN 1 ELSE 0 END"
        invalid = steps.add("bad", sql(is_infinite, known=is_known, x=x))
        gap = f"CASE WHEN known AND NOT COALESCE(ABS(x) < {INFINITY}, FALSE) THEN name END"
        gap_name = steps.add("gap", sql(gap, known=is_known, x=x, name=key))
        known, mean = steps.add("known", is_known), self._carried(model.scaling.scaled_mean)
        zero = encoder.folded(0)  # an absent pair is 0, so a line adds its difference from that
        at_zero = [self._carried(self._by_feature(zero, half)) for half in self._halves]
        readers = self._carried_matrix(encoder.readers)

        filled = sql("COALESCE(z, mean)", z=z, mean=mean)
        halves = (encoder.fold(sql, filled, bool(half)) for half in range(len(self._halves)))
        difference = "CASE WHEN known THEN x - zero END"
        changes = steps.step(
            "f", (sql(difference, known=known, x=x, zero=at) for x, at in zip(halves, at_zero))
        )
        steps.next(grouped=True)  # by the ids and the missing cell
        self._partial = [
            steps.add("p", sql("COALESCE(SUM(x), 0)", x=total(products(changes, weights))))
            for weights in readers
        ]
        self.invalid = steps.add("bad", sql("MAX(x)", x=invalid))
        self._constants = zero @ encoder.readers
        if encoder.refills:
            self._join_gaps(gap_name)
        self.sums = self._row_sums(self._partial)
        steps.define(_WEIGHTS, self._table())

    def refilled(self, hidden: Sequence[Expr]) -> list[Expr]:
        sql, function = self.steps.sql, ACTIVATIONS[self.encoder.last.function]
        hidden = self.steps.step("h", hidden)
        changes = self.steps.step(
            "d",
            (
                sql(
                    "CASE WHEN gap IS NOT NULL THEN guess - mean END",
                    gap=self._gap,
                    guess=sql(function, x=total([*products(hidden, weights), *bias])),
                    mean=mean,
                )
                for weights, mean, *bias in self._decoders
            ),
        )
        return self._row_sums(
            [
                sql("x + COALESCE(change, 0)", x=x, change=total(products(changes, weights)))
                for x, weights in zip(self._partial, self._readers)
            ]
        )

    def one_line_each(self, factors: Sequence[Expr]) -> tuple[list[Expr], Expr]:
        """The factors, which are the same on all of a row's lines, and whether it is invalid."""
        steps, sql = self.steps, self.steps.sql
        steps.next(grouped=True)
        named = [steps.add("e", sql("MAX(x)", x=x)) for x in factors]
        return named, steps.add("bad", sql("MAX(x) = 1", x=self.invalid))

    def _key(self, feature: Expr) -> Expr:
        sql = self.steps.sql
        key = sql("CAST(x AS TEXT)", x=feature)
        if self._fractions:
            by_value = sql(_RESPELT, x=feature)
            key = sql("CASE WHEN a THEN b ELSE c END", a=sql.has_type(feature), b=by_value, c=key)
        return sql("COALESCE(x, name)", x=key, name=text(NULL_FEATURE))

    def _join(self, key: Expr) -> exp.Join:
        on = self.steps.sql("x = name", x=key, name=exp.column("name", _WEIGHTS))
        return exp.Join(this=exp.to_table(_WEIGHTS), side="LEFT", on=on)

    def _join_gaps(self, gap: Expr) -> None:
        """Give each missing cell's line the weights that rebuild it, and those that read it."""
        encoder, last = self.encoder, self.encoder.last
        self.steps.next(join=self._join(gap))
        self._gap, self._readers = gap, self._carried_matrix(encoder.readers)
        by_unit = self._carried_matrix(encoder.weights[last.weight].T)
        rows = [encoder.folded(np.nan), *([encoder.weights[last.bias]] if last.bias else [])]
        others = self._carried_matrix(np.transpose(rows))
        self._decoders = [*zip(zip(*by_unit), *others)]

    def _row_sums(self, by_line: Sequence[Expr]) -> list[Expr]:
        windows = (
            exp.Window(this=exp.Sum(this=x.copy()), partition_by=[c.copy() for c in self.ids])
            for x in by_line
        )
        sums = (total([window, number(start)]) for window, start in zip(windows, self._constants))
        return self.steps.step("s", sums)

    def _by_feature(self, folded: Array, half: Array) -> Array:
        values = np.zeros(len(self._names))
        values[self.encoder.sources[half]] = folded[half]
        return values

    def _weight(self, values: Array) -> Expr | float:
        """A column of the table of weights, or a number if every feature has the same."""
        if (values == values[0]).all():
            return float(values[0])
        name, _ = self._columns.setdefault(values.tobytes(), (f"w{len(self._columns)}", values))
        return exp.column(name, _WEIGHTS)

    def _carried(self, values: Array) -> Expr:
        weight = self._weight(values)
        return self.steps.add("w", weight) if isinstance(weight, Expr) else number(weight)

    def _carried_matrix(self, matrix: Array) -> list[list[Expr]]:
        """For each column of a matrix whose rows are folded features, its weight in each half."""
        return [[self._carried(self._by_feature(c, h)) for h in self._halves] for c in matrix.T]

    def _table(self) -> exp.Select:
        sql, columns = self.steps.sql, dict(self._columns.values())
        keys = [*enumerate(map(text, self._names))]
        if self._fractions:
            named = (each for each in enumerate(self._names) if each[1] != NULL_FEATURE)
            keys += [(place, sql(_RESPELT, x=text(name))) for place, name in named]
        cells = len(keys) * len(columns)
        require_within(sql.dialect, cells, _MAX_TABLE_CELLS, "weights in a table", SMALLER)
        rows = [
            exp.Tuple(expressions=[key, *(number(column[place]) for column in columns.values())])
            for place, key in keys
        ]
        names = [exp.to_identifier(name) for name in ("name", *columns)]
        alias = exp.TableAlias(this=exp.to_identifier(f"{PREFIX}values"), columns=names)
        doubles = (exp.cast(name, "double").as_(name) for name in columns)
        values = exp.Values(expressions=rows, alias=alias)
        return exp.select("name", *doubles).from_(values, copy=False)
