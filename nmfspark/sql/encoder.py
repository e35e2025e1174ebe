"""A model's encoder, from the layers and arrays that numpy uses, as steps of a query."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, dense
from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError
from nmfspark.methods.linear.base import Linear, encoder_of
from nmfspark.methods.neural.base import KNEE, Neural
from nmfspark.methods.neural.default_recipe import OFFSETS, REFILLS
from nmfspark.model.fitted import Model
from nmfspark.model.method import Completing
from nmfspark.numerics.activations import FLOOR
from nmfspark.numerics.network import Layer, Wiring
from nmfspark.sql.steps import Steps
from nmfspark.sql.syntax import Expr, Syntax, number, total

# EXP is clipped where it no longer matters, since some databases raise an error on underflow.
ACTIVATIONS = {
    "elu": "CASE WHEN x > 0 THEN x ELSE EXP(GREATEST(x, -40)) - 1 END",
    "linear": "x",
    "relu": "GREATEST(x, 0)",
    "sigmoid": "1 / (1 + EXP(-LEAST(GREATEST(x, -40), 40)))",
    "floored": f"CASE WHEN x > 0 THEN x ELSE {FLOOR:e} END",
}
_READS_TWICE = ("elu", "floored")
_LIFTED = (
    "CASE WHEN x + shift < knee THEN knee * knee / (2 * knee - (x + shift)) ELSE x + shift END"
)


class Rows(Protocol):
    """A table's rows, scaled and folded in earlier steps."""

    sums: list[Expr]  # each row times `Encoder.readers`, with the mean in its missing cells

    def refilled(self, hidden: Sequence[Expr]) -> list[Expr]:
        """`sums`, with the missing cells rebuilt from the decoder's last hidden layer."""


@dataclass(frozen=True, eq=False)
class Encoder:
    model: Model
    wiring: Wiring
    weights: Arrays
    refills: int = 0

    @staticmethod
    def of(model: Model) -> Encoder:
        method, arrays = model.method, model.arrays
        if isinstance(method, Completing):
            raise InputError(
                "This model was fitted to a table with few observed cells, such as ratings, so "
                "each row needs a solver, which SQL lacks. Score it with transform."
            )
        if isinstance(method, Neural):
            return Encoder(model, method.wiring, arrays, 0 if method.paper else REFILLS)
        if isinstance(method, Linear) and "places" not in arrays:  # non-metric mds has those
            matrix = encoder_of(arrays)
            bias = method.encode(arrays, Block(np.zeros((1, len(matrix)))))[0]
            wiring = Wiring((Layer("V", "linear", bias="b"),), ())
            return Encoder(model, wiring, {"V": matrix, "b": bias})
        raise InputError(
            f"This {method.name} model has no SQL form: it needs a solver or a search for each "
            "row. Score it with transform, or train a neural or linear method, such as n2mfn2."
        )

    @cached_property
    def readers(self) -> Array:
        """folded features × units: every array that multiplies a row, side by side."""
        return np.hstack([self.weights[name] for name in self.wiring.readers]).astype(np.float64)

    @property
    def last(self) -> Layer:
        return self.wiring.decoder[-1]

    @cached_property
    def sources(self) -> Array:
        """The feature behind each folded one."""
        folding = self.model.folding
        return folding.sources if folding else np.arange(self.model.layout.width)

    def folded(self, value: float) -> Array:
        """The scaled and folded row whose cells all hold `value`."""
        model = self.model
        block = model.scaling.apply(RawBlock(np.full((1, model.layout.width), float(value)), False))
        return dense((model.folding(block) if model.folding else block).values)[0]

    def fold(self, sql: Syntax, scaled: Expr, negative: bool) -> Expr:
        if not self.model.folding:
            return scaled
        return sql("GREATEST(-x, 0)" if negative else "GREATEST(x, 0)", x=scaled)

    def weight_count(self, with_features: bool = True) -> int:
        """How many weights the query spells out. Those of features may be in a table instead."""

        def count(layers: Sequence[Layer]) -> int:
            names = {name for layer in layers for name in (layer.weight, layer.guide) if name}
            if not with_features:
                names -= {*self.wiring.readers, self.wiring.layers[-1].weight}
            return sum(int(np.count_nonzero(self.weights[name])) for name in names)

        return count(self.wiring.encoder) + self.refills * count(self.wiring.layers)

    def factors(self, steps: Steps, rows: Rows) -> list[Expr]:
        """As `Model.embed`."""
        sums, sql, model = rows.sums, steps.sql, self.model
        for _ in range(self.refills):
            sums = rows.refilled(self._forward(steps, sums, self.wiring.layers[:-1]))
        codes = steps.step("h", self._forward(steps, sums, self.wiring.encoder))
        if (offsets := self.weights.get(OFFSETS)) is not None:
            codes = [
                sql(_LIFTED if shift > 0 else "GREATEST(x + shift, 0)", x=x, shift=shift, knee=knee)
                for x, shift, knee in zip(codes, offsets, KNEE * offsets)
            ]
        scales = zip(model.output.order, model.output.scale * model.code_unit)
        return [sql("x * scale", x=codes[place], scale=scale) for place, scale in scales]

    def _activated(self, steps: Steps, layer: Layer, sums: Sequence[Expr]) -> list[Expr]:
        """The layer's output, from its weighted sums."""
        if layer.bias:
            sums = [total([x, number(bias)]) for x, bias in zip(sums, self.weights[layer.bias])]
        if layer.function in _READS_TWICE:
            sums = steps.step("u", sums)
        return [steps.sql(ACTIVATIONS[layer.function], x=x) for x in sums]

    def _forward(self, steps: Steps, sums: Sequence[Expr], layers: Sequence[Layer]) -> list[Expr]:
        """The output of the last of `layers`. `sums` has a run of units for each reader."""
        first, *others = layers
        read = iter(sums)
        units = [*islice(read, self.weights[first.weight].shape[1])]
        outputs = self._activated(steps, first, units)
        for layer in others:
            units = steps.times("h", outputs, self.weights[layer.weight])
            if layer.guide:
                units = [total([x, next(read)]) for x in units]
            outputs = self._activated(steps, layer, units)
        return outputs
