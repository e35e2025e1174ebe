"""One network for every neural model: a forward and a backward pass over a block.

Inside, a layer's output is units × rows, so that numpy's inner loops run along the long axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import Array, Arrays, Matrix, SparseRows, dense, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.numerics.activations import ACTIVATIONS, Activation
from nmfspark.numerics.filling import filled
from nmfspark.numerics.head import HEAD, Head


@dataclass(frozen=True)
class Layer:
    """activation(previous · weight + X · guide + bias). The fields name arrays."""

    weight: str
    function: str
    bias: str | None = None
    guide: str | None = None  # the input-guidance link
    non_negative: bool = False  # of `weight`

    @property
    def activation(self) -> Activation:
        return ACTIVATIONS[self.function]


@dataclass(frozen=True)
class Wiring:
    encoder: tuple[Layer, ...]
    decoder: tuple[Layer, ...]
    head: Head | None = None  # only in supervised training

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.encoder + self.decoder

    @property
    def bounded(self) -> list[str]:
        return [layer.weight for layer in self.layers if layer.non_negative]

    @property
    def readers(self) -> list[str]:
        """The arrays that multiply X on the way in."""
        return [self.encoder[0].weight, *(layer.guide for layer in self.encoder if layer.guide)]

    @property
    def reader_biases(self) -> dict[str, str]:
        """The bias that is added to each of those products, where there is one."""
        layers = [self.encoder[0], *(layer for layer in self.encoder if layer.guide)]
        return {name: layer.bias for name, layer in zip(self.readers, layers) if layer.bias}

    @property
    def ends_linearly(self) -> bool:
        return self.decoder[-1].function == "linear" and not self.decoder[-1].bias

    @property
    def decodes_linearly(self) -> bool:
        return self.ends_linearly and len(self.decoder) == 1

    def shapes(self, n: int, widths: Sequence[int], k: int) -> dict[str, tuple[int, ...]]:
        """Of every array. `widths` are the encoder's hidden layers; a deep decoder mirrors them."""
        sizes = [n, *widths, k, *(widths[::-1] if len(self.decoder) > 1 else ()), n]
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, units) in zip(self.layers, pairwise(sizes), strict=True):
            named = {layer.weight: (inputs, units), layer.guide: (n, units), layer.bias: (units,)}
            shapes |= {name: shape for name, shape in named.items() if name}
        return shapes


@dataclass(frozen=True, eq=False)
class Network:
    wiring: Wiring
    weights: Arrays

    @property
    def size(self) -> int:
        return sum(array.size for array in self.weights.values())

    def encode(self, values: Matrix) -> Array:
        """rows × k."""
        return self.outputs(values)[len(self.wiring.encoder) - 1].T

    def decode(self, codes: Array) -> Array:
        """rows × n."""
        output = codes.T
        for layer in self.wiring.decoder:
            output = self._activate(layer, self.weights[layer.weight].T @ output)
        return output.T

    def outputs(self, values: Matrix) -> list[Array]:
        """The output of every layer but the last, each units × rows."""
        return self._forward(_times(values, self._readers))

    def refilled(self, block: Block, rounds: int) -> Block:
        """The block with its missing cells rebuilt from the rest, and still marked missing."""
        last = self.weights[self.wiring.decoder[-1].weight]
        for _ in range(0 if block.missing is None else rounds):
            hidden = self.outputs(block.values)[-1]
            block = replace(block, values=filled(block, hidden.T, last, self._finish))
        return block

    def sums(self, block: Block) -> Arrays:
        """Weighted sums over the rows: `rows`, `loss` (½ squared error), and its gradients.

        A head adds `label_loss`, which the gradients then include.
        """
        layers = self.wiring.layers
        shortcut = self.wiring.ends_linearly and block.missing is None
        # Everything that multiplies X does so in one product, on the way in and on the way back.
        products = _times(block.values, self._readers_and_parts if shortcut else self._readers)
        outputs = self._forward(products)
        if shortcut:
            sums, delta = self._linear_loss(block, outputs[-1], products[-len(outputs[-1]) :])
        else:
            sums, delta = self._general_loss(block, outputs[-1])
        to_input = {}
        for index in reversed(range(len(outputs))):
            layer = layers[index]
            if (head := self.wiring.head) and index == len(self.wiring.encoder) - 1:
                head_sums, from_head = head.sums(self.weights[HEAD], outputs[index], block)
                sums |= head_sums
                delta += from_head
            if layer.activation.slope:
                delta *= layer.activation.slope(outputs[index])
            if layer.bias:
                sums[layer.bias] = delta.sum(axis=1)
            if reader := layer.guide if index else layer.weight:
                to_input[reader] = delta
            if index:
                sums[layer.weight] = outputs[index - 1] @ delta.T
                delta = self.weights[layer.weight] @ delta
        factors = [to_input[name] for name in self.wiring.readers]
        if shortcut:
            factors.append(_weighted(outputs[-1], block))
        back = (np.concatenate(factors) if len(factors) > 1 else factors[0]) @ block.values
        sums |= {name: back[span].T for name, span in self._spans.items()}
        if shortcut:
            sums[layers[-1].weight] -= back[-len(outputs[-1]) :]
        rows = len(block) if block.weights is None else block.weights.sum(dtype=np.float64)
        return sums | {"rows": np.asarray(rows)}

    def _forward(self, products: Array) -> list[Array]:
        first, *others = self.wiring.layers[:-1]
        outputs = [self._activate(first, products[self._spans[first.weight]])]
        for layer in others:
            sums = self.weights[layer.weight].T @ outputs[-1]
            if layer.guide:
                sums += products[self._spans[layer.guide]]
            outputs.append(self._activate(layer, sums))
        return outputs

    def _activate(self, layer: Layer, sums: Array) -> Array:
        if layer.bias:
            sums += self.weights[layer.bias][:, None]
        return layer.activation.apply(sums)

    def _finish(self, sums: Array, columns: slice | Array = slice(None)) -> Array:
        last = self.wiring.decoder[-1]
        if last.bias:
            sums += self.weights[last.bias][columns]
        return last.activation.apply(sums)

    def _linear_loss(self, block: Block, hidden: Array, cross: Array) -> tuple[Arrays, Array]:
        """‖x - bW‖² = ‖x‖² - 2 b·(xWᵀ) + b(WWᵀ)bᵀ. W's gradient still lacks its term -BᵀX."""
        name = self.wiring.decoder[-1].weight
        weighted = _weighted(hidden, block)
        delta = self._gram @ hidden - cross
        errors = row_energy(block.values) + np.einsum("ij,ij->j", hidden, delta - cross)
        loss = _weighted(errors, block).sum(dtype=np.float64) / 2
        gradient = (weighted @ hidden.T) @ self.weights[name]
        return {"loss": loss, name: gradient}, _weighted(delta, block)

    def _general_loss(self, block: Block, hidden: Array) -> tuple[Arrays, Array]:
        if not isinstance(block.values, SparseRows):
            return self._dense_loss(block, hidden)
        if self.wiring.ends_linearly:
            name = self.wiring.decoder[-1].weight
            target = replace(block, values=filled(block, hidden.T, self.weights[name]))
            sums, delta = self._linear_loss(
                target, hidden, _times(target.values, self.weights[name].T)
            )
            sums[name] -= _weighted(hidden, block) @ target.values
            return sums, delta
        delta, step = np.empty_like(hidden), tile_rows(block.width)

        def tile_sums(rows: slice) -> Arrays:
            sums, delta[:, rows] = self._dense_loss(block[rows].densified(), hidden[:, rows])
            return sums

        return sum_arrays(
            tile_sums(slice(at, at + step)) for at in range(0, len(block), step)
        ), delta

    def _dense_loss(self, block: Block, hidden: Array) -> tuple[Arrays, Array]:
        last, values = self.wiring.decoder[-1], dense(block.values)
        parts = self.weights[last.weight]
        residual = self._finish(np.matmul(hidden.T, parts, out=np.empty_like(values)))
        slope = last.activation.slope(residual) if last.activation.slope else None
        residual -= values
        if block.missing is not None:
            residual *= ~block.missing
        loss = _weighted(row_energy(residual), block).sum(dtype=np.float64) / 2
        if slope is not None:
            residual *= slope
        sums: Arrays = {"loss": np.asarray(loss), last.weight: _weighted(hidden, block) @ residual}
        if last.bias:
            sums[last.bias] = _weighted(np.ones(len(block), values.dtype), block) @ residual
        return sums, _weighted(parts @ residual.T, block)

    @cached_property
    def _spans(self) -> dict[str, slice]:
        spans, start = {}, 0
        for name in self.wiring.readers:
            spans[name] = slice(start, start := start + self.weights[name].shape[1])
        return spans

    @cached_property
    def _readers(self) -> Array:
        return np.hstack([self.weights[name] for name in self.wiring.readers])

    @cached_property
    def _readers_and_parts(self) -> Array:
        readers = [self.weights[name] for name in self.wiring.readers]
        return np.hstack([*readers, self.weights[self.wiring.decoder[-1].weight].T])

    @cached_property
    def _gram(self) -> Array:
        parts = self.weights[self.wiring.decoder[-1].weight]
        return np.asarray(parts @ parts.T)


def _times(values: Matrix, right: Array) -> Array:
    """(values · right)ᵀ, in C order."""
    if isinstance(values, SparseRows):
        return np.ascontiguousarray((values @ right).T)
    return np.asarray(right.T @ values.T)


def _weighted(by_row: Array, block: Block) -> Array:
    return by_row if block.weights is None else by_row * block.weights
