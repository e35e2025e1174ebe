"""What the neural models share: options, the choice of recipe, encoding and decoding.

The five NMF models are from the thesis that docs/models.md cites; chapters and numbers are its.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.errors import InputError
from nmfspark.methods.neural.default_recipe import IMPUTER, OFFSETS, REFILLS, DefaultRecipe
from nmfspark.methods.neural.labelled_sample import thinned, with_enough_labels
from nmfspark.methods.neural.paper_recipe import PaperRecipe
from nmfspark.methods.neural.recipe import Recipe
from nmfspark.methods.neural.starts import SHALLOW
from nmfspark.methods.neural.supervised_recipe import SupervisedRecipe
from nmfspark.model.method import Method, Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.network import Network, Wiring
from nmfspark.options import option

PENALTY_HELP = "λ, the weight of the pull of the product of all layers towards the identity."
_SAMPLE_ROWS = 16_384
_DEEP_SUPERVISED_ROWS = 65_536  # hidden layers would learn the labels of fewer by heart
_STARTING_ROWS = 6_144  # of those, for the start that supervised training then improves
_MAX_SAMPLE_ROWS = 50_000  # for very wide tables, whose rare columns need more rows
_ROWS_PER_FACTOR = 25  # the least for which the scan's own sample will do
_MAX_REBUILT_CELLS = 1 << 25  # of a sample, where the output has to be formed cell by cell
KNEE = 0.25  # share of an offset; the sample's lowest lifted code is above a third of it


@dataclass(frozen=True)
class Neural(Method):
    folds = True
    takes_numeric_label = True

    recipe: str = option(
        "default", "default: gives a good model. paper: trains as the thesis does.",
        choices=("default", "paper"),
    )  # fmt: skip
    max_epochs: int | None = option(
        None, "Most passes over all rows; if unset, 50, or 150 a stage in the paper recipe.",
        kind=int, low=1,
    )  # fmt: skip
    tol: float | None = option(
        None,
        "Stop once the loss falls by less than this share; 0 runs all of max_epochs. If unset, "
        "5e-4; 2e-3 where the decoder is not linear; 1e-6 in the paper recipe. With "
        "supervision, 2e-3 in n2mfn2 and dn3mf, and else 0.01.",
        kind=float, low=0,
    )  # fmt: skip
    penalty: float = option(0.1, PENALTY_HELP, low=0)
    supervision: float = option(
        0.0, "How much the factors must also predict the label. 0 ignores it; 1 suits most tables.",
        low=0, high=100,
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.supervision and self.paper:
            raise InputError(
                "The paper recipe has no supervision. Use the default recipe, or set supervision "
                "to 0."
            )

    @property
    def needs_label(self) -> bool:
        return self.supervision > 0

    @property
    def warm_starts(self) -> bool:
        """A supervised refit takes only its parent's W, which must then be non-negative parts."""
        return not self.supervision or self.wiring.decoder == SHALLOW.decoder

    @property
    @abstractmethod
    def wiring(self) -> Wiring: ...

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    def hidden_widths(self, width: int, training: Training) -> tuple[int, ...]:
        """Of the encoder's layers before the codes, for blocks of this `width`."""
        return ()

    @property
    def epoch_limit(self) -> int:
        return self.max_epochs or (150 if self.paper else 50)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        usual_tol = 1e-6 if self.paper else 5e-4 if self.decodes_linearly else 2e-3
        recipe: Callable[..., Recipe] = PaperRecipe if self.paper else DefaultRecipe
        sample = self._sample(data, training)
        if self.supervision and training.label:
            recipe = partial(SupervisedRecipe, supervision=self.supervision, large=sample.block)
            if not sample.whole or len(sample.block) > _SAMPLE_ROWS:
                least = max(4 * data.width, _ROWS_PER_FACTOR * training.k)
                sample = thinned(sample, max(_STARTING_ROWS, least))
            if len(self.wiring.decoder) == 1:  # only a deep decoder gains much from more passes
                usual_tol = 2e-3 if self.wiring == SHALLOW else 1e-2
        return recipe(
            self.wiring,
            self.hidden_widths(data.width, training),
            self.penalty,
            self.epoch_limit,
            usual_tol if self.tol is None else self.tol,
            data,
            sample,
            training,
        ).fit()

    def encode(self, arrays: Arrays, block: Block) -> Array:
        network = Network(self.wiring, arrays)
        codes = network.encode(network.refilled(block, 0 if self.paper else REFILLS).values)
        return _lifted(codes, arrays[OFFSETS]) if OFFSETS in arrays else codes

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        if IMPUTER in arrays:
            arrays = arrays | {self.wiring.decoder[-1].weight: arrays[IMPUTER]}
        if OFFSETS in arrays:
            codes = _lowered(codes, arrays[OFFSETS])
        return Network(self.wiring, arrays).decode(codes)

    def components(self, arrays: Arrays) -> Array:
        return arrays["W"]

    @property
    def lifts_codes(self) -> bool:
        return not (self.paper or self.wiring.bounded)

    @property
    def decodes_linearly(self) -> bool:
        return self.wiring.decodes_linearly

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        output = self.wiring.decoder[-1]
        by_row = [*self.wiring.readers, *([output.bias] if output.bias else [])]
        return dict.fromkeys(by_row, 0) | {output.weight: 1, IMPUTER: 1}

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        """Components of length 1, in the order of the energy that they carry."""
        sample = self._sample(data, training).block
        codes = self.encode(arrays, sample)
        lengths = np.sqrt(row_energy(self.components(arrays)))
        if OFFSETS not in arrays:
            return OutputMap.for_parts(lengths, codes, sample.weights)
        order = OutputMap.for_parts(lengths, codes - arrays[OFFSETS], sample.weights).order
        return OutputMap(order, lengths[order].astype(np.float64))

    def _sample(self, data: Blocks, training: Training) -> Sample:
        rows = self._sample_rows(data, training, _SAMPLE_ROWS)
        if self.supervision and training.label:
            if len(self.wiring.encoder) > 1:
                rows = self._sample_rows(data, training, _DEEP_SUPERVISED_ROWS)
            draw = partial(self.draw, data, training, rows, True)
            return with_enough_labels(draw(), data, len(training.label.names), draw)
        if self.wiring == SHALLOW and not self.sample_size:
            kept = data.free_sample(_ROWS_PER_FACTOR * training.k, min(rows, data.max_sample_rows))
            if kept:
                return kept
        return self.draw(data, training, rows, not self.paper)

    def _sample_rows(self, data: Blocks, training: Training, usual: int) -> int:
        rows = max(usual, min(data.width, _MAX_SAMPLE_ROWS))
        if self.wiring.ends_linearly:
            return rows
        return min(rows, max(_MAX_REBUILT_CELLS // data.width, 4 * training.k))


def _lifted(codes: Array, offsets: Array) -> Array:
    """codes + offsets, which below a knee bend towards 0 along a hyperbola and never reach it.

    The bend can be undone, so a row far outside the training range loses nothing.
    """
    lifted, knee = codes + offsets, KNEE * offsets
    bent = (lifted < knee) & (knee > 0)
    return np.asarray(np.divide(knee**2, 2 * knee - lifted, out=np.maximum(lifted, 0), where=bent))


def _lowered(lifted: Array, offsets: Array) -> Array:
    """The inverse of `_lifted`. Codes of 0 or less, which no row has, are only shifted."""
    knee = KNEE * offsets
    bent = (lifted > 0) & (lifted < knee)
    straightened = 2 * knee - knee**2 / np.where(bent, lifted, 1)
    return np.asarray(np.where(bent, straightened, lifted) - offsets)
