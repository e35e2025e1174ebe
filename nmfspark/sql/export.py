"""The SELECT that scores a table. Both kinds of estimator and the command come here."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from nmfspark.errors import InputError, quoted_list
from nmfspark.model.explanations.descriptions import descriptions
from nmfspark.model.fitted import Model, factor_names
from nmfspark.options import Option
from nmfspark.sql.cells import LONG_FORM
from nmfspark.sql.dialects import DIALECT, DIALECTS
from nmfspark.sql.encoder import Encoder
from nmfspark.sql.long import LongRows
from nmfspark.sql.steps import PREFIX, SMALLER, Steps, require_within
from nmfspark.sql.syntax import Expr, Syntax, comment, lookup
from nmfspark.sql.wide import WideRows

_LONG = Option(None, "ROW,FEATURE,VALUE", str, many=True)
_TOP_FACTOR = "top_factor"


def to_sql(model: Model, table: str, dialect: str, long: Sequence[str] | None = None) -> str:
    sql = Syntax(chosen := DIALECTS[DIALECT.checked(dialect, "dialect")])
    encoder, steps = Encoder.of(model), Steps(sql, sql.table(table))
    long = _LONG.checked(long, "long")
    if long is not None and len({name.casefold() for name in long}) < max(len(long), 3):
        raise InputError("long takes three different columns: ROW, FEATURE and VALUE.")
    _require_free_names(model, long or model.layout.columns)
    is_map = not long and [source.kind for source in model.layout.inputs] == ["entries"]
    remedy = f"Instead of a map, {LONG_FORM}." if is_map else SMALLER
    require_within(chosen, encoder.weight_count(not long), chosen.max_weights, "weights", remedy)
    if long:
        lines = LongRows(steps, encoder, long)
        results = _results(steps, model, *lines.one_line_each(encoder.factors(steps, lines)))
        ids = (exp.Alias(this=x, alias=sql.column(name).this) for x, name in zip(lines.ids, long))
        query = steps.select([*ids, *results])
    else:
        rows = WideRows(steps, encoder)
        results = _results(steps, model, encoder.factors(steps, rows), rows.invalid)
        query = steps.select_with_table(results)
    statement = query.sql(chosen.name, copy=False, pretty=True, max_text_width=10**9)
    require_within(chosen, len(statement), chosen.max_length, "characters", SMALLER)
    return statement


def _require_free_names(model: Model, columns: Sequence[str]) -> None:
    added = {*factor_names(model.k), _TOP_FACTOR}
    if taken := [c for c in columns if c.casefold() in added or c.casefold().startswith(PREFIX)]:
        raise InputError(
            f"The SQL has columns of its own named {quoted_list(taken)}. Rename the table's, and "
            "train again."
        )


def _results(steps: Steps, model: Model, factors: Sequence[Expr], invalid: Expr) -> list[Expr]:
    """The factors and the segment, which are null for a row that `transform` would refuse."""
    sql = steps.sql
    checked = (sql("CASE WHEN bad THEN NULL ELSE x END", bad=invalid, x=x) for x in factors)
    factors = steps.step("e", checked)
    if sql.dialect.barrier:
        fields = [exp.PropertyEQ(this=exp.to_identifier(x.name), expression=x) for x in factors]
        (row,) = steps.step("b", [sql(sql.dialect.barrier, x=exp.Struct(expressions=fields))])
        factors = [exp.Dot(this=row.copy(), expression=field.this.copy()) for field in fields]
    results: list[Expr] = [exp.alias_(x, name) for x, name in zip(factors, factor_names(model.k))]
    if model.explanations is None:
        return results
    for result, name, words in zip(results, model.given_names, descriptions(model)):
        result.add_comments([comment(f" {name}: {words} " if name else f" {words} ")])
    baselines = model.explanations.segments.baseline
    leads = [sql("x - b", x=x, b=b) if b else x for x, b in zip(factors, baselines)]
    copies = [x.copy() for x in leads]
    best = exp.func("GREATEST", *copies, dialect=sql.dialect.name) if leads[1:] else copies[0]
    top = lookup(best, ((x, exp.Literal.number(place)) for place, x in enumerate(leads, 1)))
    return [*results, exp.alias_(top, _TOP_FACTOR)]
