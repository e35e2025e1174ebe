"""Pieces of SQL as sqlglot trees: numbers, sums, templates, and users' text, which stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, reduce

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from nmfspark.blocks.matrix import Array
from nmfspark.errors import InputError
from nmfspark.sql.dialects import Dialect

Expr = exp.Expr
_TERMS_PER_GROUP = 16  # parsers recurse once for each + outside brackets
# Escapes in strings vary with a database's settings, and Jinja and Spark both expand braces.
_NOT_LITERAL = re.compile(r"([\x00-\x1f\\'{])")
_JINJA = re.compile(r"\{[{%#]")
_DBT_TABLE = re.compile(r"""\{\{ *(ref|source)\(( *('[\w.-]+'|"[\w.-]+") *,?)+\) *\}\}""")
_NUMBER_TYPES = (
    "^(u?(tiny|small|big|huge)?int(eger|64)?|double( precision)?|float(64)?|real|"
    "(big)?numeric|decimal|bool(ean)?)([(].*)?$"
)


def number(value: float) -> Expr:
    """Every digit of a double. Without an exponent, most databases would read a decimal."""
    digits = repr(float(value))
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def text(value: str) -> Expr:
    pieces: list[Expr] = [
        exp.Chr(expressions=[exp.Literal.number(ord(piece))])
        if _NOT_LITERAL.fullmatch(piece)
        else exp.Literal.string(piece)
        for piece in [*filter(None, _NOT_LITERAL.split(value))] or [""]
    ]
    return reduce(lambda left, right: exp.DPipe(this=left, expression=right), pieces)


def comment(value: str) -> str:
    """One line that cannot end its comment, and in which no template finds anything to expand."""
    printable = "".join(each if each.isprintable() else " " for each in value)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", printable.translate({123: "(", 125: ")"}))


def total(terms: Sequence[Expr]) -> Expr:
    if len(terms) > _TERMS_PER_GROUP:
        starts = range(0, len(terms), _TERMS_PER_GROUP)
        return total([exp.Paren(this=total(terms[at : at + _TERMS_PER_GROUP])) for at in starts])
    terms = [_unshared(term) for term in terms] or [number(0)]
    return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)


def products(values: Iterable[Expr], weights: Array | Iterable[Expr]) -> list[Expr]:
    """Each column times its weight, which is a number or a column. Zeros are left out."""
    return [
        exp.Mul(
            this=_unshared(value),
            expression=_unshared(weight) if isinstance(weight, Expr) else number(weight),
        )
        for value, weight in zip(values, weights, strict=True)
        if isinstance(weight, Expr) or weight
    ]


def lookup(key: Expr, results: Iterable[tuple[Expr, Expr]], default: Expr | None = None) -> Expr:
    """CASE key WHEN … THEN … END."""
    branches = [exp.If(this=_unshared(when), true=_unshared(then)) for when, then in results]
    if not branches:
        return default or exp.Null()
    return exp.Case(this=_unshared(key), ifs=branches, default=default)


class Syntax:
    """The pieces that depend on the dialect."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    def __call__(self, template: str, /, **parts: Expr | float) -> Expr:
        """The template, in this dialect, with `parts` in place of the columns of their names."""

        def filled(node: Expr) -> Expr:
            if not (isinstance(node, exp.Column) and node.name in parts):
                return node
            if not isinstance(part := parts[node.name], Expr):
                return number(part)
            in_operator = isinstance(part, exp.Binary) and isinstance(node.parent, exp.Binary)
            return exp.Paren(this=_unshared(part)) if in_operator else _unshared(part)

        return _parsed(template, self.dialect.name).transform(filled)

    def number_of(self, column: Expr) -> Expr:
        return self(self.dialect.number, x=column)

    def type_name(self, column: Expr) -> Expr:
        return self(self.dialect.type_name, x=column)

    def has_type(self, column: Expr, pattern: str = _NUMBER_TYPES) -> Expr:
        return exp.RegexpLike(this=self.type_name(column), expression=exp.Literal.string(pattern))

    def column(self, name: str) -> Expr:
        """A column of the user's table."""
        return exp.Column(this=self._identifier(exp.to_identifier(name, quoted=True)))

    def table(self, name: str) -> exp.Table:
        """A table's name as the dialect writes it, or dbt's `ref` or `source`."""
        if _DBT_TABLE.fullmatch(str(name)):
            return exp.Table(this=exp.Var(this=name))
        try:
            (table,) = sqlglot.Dialect.get_or_raise(self.dialect.name).parse_into(exp.Table, name)
        except (SqlglotError, TypeError, ValueError):
            table = None
        if not (
            isinstance(table, exp.Table)
            and table.name
            and all(isinstance(node, exp.Identifier) for node in [*table.walk()][1:])
        ):
            example = exp.table_("my table", "sales", quoted=True).sql(self.dialect.name)
            raise InputError(
                f"{name!r} is not a table's name in {self.dialect.name} SQL. Write it as a query "
                f"would, such as sales.customers or {example}."
            )
        parts = {key: table.args.get(key) for key in ("this", "db", "catalog")}
        return exp.Table(**{key: part and self._identifier(part) for key, part in parts.items()})

    def _identifier(self, identifier: Expr) -> Expr:
        """A name with Jinja's braces gets markers that dbt obeys and a database skips."""
        identifier.pop_comments()
        if not identifier.name:
            raise InputError(
                "SQL cannot read a column that has no name. Rename it, and train again."
            )
        if found := re.search(self.dialect.unreadable_name or r"\x00", identifier.name):
            raise InputError(
                f"A name in {self.dialect.name} SQL cannot hold {found[0]!r}, as "
                f"{identifier.name!r} does. Rename it, and if it is a feature, train again."
            )
        if not _JINJA.search(identifier.name):
            return identifier
        if "endraw" in identifier.name:
            raise InputError(f"dbt would run the name {identifier.name!r} as code. Rename it.")
        quoted = identifier.sql(self.dialect.name)
        return exp.Var(this=f"/* {{% raw %}} */ {quoted} /* {{% endraw %}} */")


@cache
def _parsed(template: str, dialect: str) -> Expr:
    return sqlglot.parse_one(template, dialect)


def _unshared(node: Expr) -> Expr:
    """A node can have only one parent. Copying every sum would take most of the time."""
    return node.copy() if node.parent else node
