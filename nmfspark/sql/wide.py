"""A table with one line for each row: every weight is written beside its column."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from sqlglot import exp

from nmfspark.data.columns import MAX_MASKED_VALUES
from nmfspark.sql.cells import INFINITY, category_code, packed_cells, scaled, unpacked
from nmfspark.sql.encoder import ACTIVATIONS, Encoder
from nmfspark.sql.steps import Steps
from nmfspark.sql.syntax import Expr, lookup, number, total


class WideRows:
    """The first steps of the query, as far as `sums`."""

    def __init__(self, steps: Steps, encoder: Encoder) -> None:
        self.steps, self.encoder = steps, encoder
        sql, model = steps.sql, encoder.model
        cells, self._codes, faults = self._read()

        steps.next()
        # By feature, a value that is null where the cell is missing.
        self._observed = {
            feature: steps.add("z", scaled(sql, model.scaling, x, itemgetter(feature)))
            for feature, x in cells.items()
        }
        if cells:
            sizes = [sql("ABS(x)", x=x) for x in cells.values()]
            faults.append(exp.In(this=sql(INFINITY), expressions=sizes))
        self.invalid = steps.add("bad", _any(faults))

        means, width = model.scaling.scaled_mean, model.layout.width
        folded = {}
        for place, feature in enumerate(encoder.sources):
            if (z := self._observed.get(feature)) is not None:
                filled = sql("COALESCE(z, mean)", z=z, mean=means[feature])
                folded[place] = encoder.fold(sql, filled, place >= width)
        of_numbers = steps.times("f", folded.values(), encoder.readers[list(folded)])
        nullable = list(self._observed.values())
        for code, features in self._codes:
            if len(features) <= MAX_MASKED_VALUES:
                self._observed |= dict.fromkeys(features, code)
                nullable.append(code)
        self._has_gaps = steps.add("gaps", _any([sql("x IS NULL", x=x) for x in nullable]))
        of_categories = [self._category_sums(*each) for each in self._codes]
        self.sums = steps.step("s", map(total, zip(of_numbers, *of_categories)))

    def refilled(self, hidden: Sequence[Expr]) -> list[Expr]:
        steps, sql, encoder, gaps = self.steps, self.steps.sql, self.encoder, self._has_gaps
        places = np.flatnonzero(np.isin(encoder.sources, list(self._observed)))
        last, means, changes = encoder.last, encoder.folded(np.nan), []
        guesses = steps.times("h", hidden, encoder.weights[last.weight][:, places], gaps)
        for place, guess in zip(places, guesses):
            if last.bias:
                guess = total([guess, number(encoder.weights[last.bias][place])])
            change = sql(
                "CASE WHEN x IS NULL THEN guess - mean ELSE 0 END",
                x=self._observed[encoder.sources[place]],
                guess=sql(ACTIVATIONS[last.function], x=guess),
                mean=means[place],
            )
            changes.append(change)
        return [  # a complete row skips the work
            sql("x + CASE WHEN gaps THEN change ELSE 0 END", x=x, gaps=gaps, change=change)
            for x, change in zip(
                self.sums, steps.times("d", changes, encoder.readers[places], gaps)
            )
        ]

    def _read(self) -> tuple[dict[int, Expr], list[tuple[Expr, range]], list[Expr]]:
        """Numbers by feature, each category's code and features, and what makes a row invalid."""
        steps, sql = self.steps, self.steps.sql
        cells, codes, packed = {}, [], []
        for source, span in self.encoder.model.layout.spans():
            column, features = sql.column(source.column), range(span.start, span.stop)
            if source.kind == "number":
                cells[span.start] = steps.add("x", sql.number_of(column))
            elif source.kind == "category":
                codes.append((steps.add("c", category_code(sql, source, column)), features))
            else:
                forms = [steps.add("v", form) for form in unpacked(steps, source, column)]
                packed.append((source, forms, features))
        steps.next()
        read = [(*packed_cells(steps, source, forms), places) for source, forms, places in packed]
        steps.next()
        for elements, _, features in read:
            cells |= {feature: steps.add("x", x) for feature, x in zip(features, elements)}
        return cells, codes, [fault for _, fault, _ in read]

    def _category_sums(self, code: Expr, features: range) -> list[Expr]:
        """What a category adds to each sum. That depends only on its value, so it is looked up."""
        encoder = self.encoder
        own = np.flatnonzero(
            (encoder.sources >= features.start) & (encoder.sources < features.stop)
        )
        readers = encoder.readers[own]
        zero, one, missing = (encoder.folded(value)[own] for value in (0, 1, np.nan))
        sums = np.tile(zero @ readers, (len(features), 1))
        np.add.at(sums, encoder.sources[own] - features.start, (one - zero)[:, None] * readers)
        defaults = (missing if len(features) <= MAX_MASKED_VALUES else zero) @ readers
        places = [*map(exp.Literal.number, range(len(features)))]
        found = (
            lookup(code, zip(places, map(number, each)), number(default))
            for each, default in zip(sums.T, defaults)
        )
        return [self.steps.sql("CAST(x AS DOUBLE)", x=x) for x in found]


def _any(conditions: Sequence[Expr]) -> Expr:
    """Flat, where a chain of ORs would nest as deep as the table is wide."""
    if len(conditions) < 2:
        return conditions[0] if conditions else exp.false()
    return exp.In(this=exp.true(), expressions=list(conditions))
