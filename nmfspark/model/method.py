"""What a method is: it fits blocks to named arrays, and encodes and decodes with them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, NamedTuple

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.folding import Folding
from nmfspark.errors import InputError
from nmfspark.model.output_map import OutputMap
from nmfspark.options import option, options_of

LABEL_EFFECTS = "label_effects"  # among the arrays of a model with a head: k × classes, or k × 1


class Metric(NamedTuple):
    name: str
    value: float
    stage: str | None = None
    epoch: int | None = None
    split: str | None = None
    k: int | None = None  # the k that was tried, if the figure is not about the fitted model


class StopReason(StrEnum):
    """Why training ended. The values are the text that the `runs` table stores."""

    SOLVED = "solved directly"
    CONVERGED = "converged"
    LOSS_SETTLED = "the loss settled"
    FINISHED_ON_LANDMARKS = "finished on the landmarks"
    RAN_ALL_EPOCHS = "ran every epoch on the landmarks"
    MAX_EPOCHS = "reached max_epochs"
    MAX_ITERATIONS = "reached max_iterations"

    @property
    def limit(self) -> str | None:
        """The option that cut training short, or None if training ran to its end."""
        limits = {StopReason.MAX_EPOCHS: "max_epochs", StopReason.MAX_ITERATIONS: "max_iterations"}
        return limits.get(self)


@dataclass
class Training:
    """One fit: what it is asked for, and what it reports."""

    k: int
    seed: int
    features: Sequence[str]  # names of the unfolded columns
    start: Arrays | None = None  # a parent run's arrays, which a method may start from
    listener: Callable[[Metric], None] | None = None
    metrics: list[Metric] = field(default_factory=list)
    stop_reason: StopReason = StopReason.SOLVED
    notes: list[str] = field(default_factory=list)  # sentences for the summary
    folding: Folding | None = None  # how the blocks were folded, if the method folds
    label: FeatureColumn | None = None  # what `Block.labels` holds

    def record(
        self,
        name: str,
        value: float,
        stage: str | None = None,
        epoch: int | None = None,
        split: str | None = None,
    ) -> None:
        """Keep a figure. A `loss` with an epoch and split `"all"` is shown as progress."""
        self.metrics.append(Metric(name, float(value), stage, epoch, split))
        if self.listener:
            self.listener(self.metrics[-1])


@dataclass(frozen=True)
class Method(ABC):
    """Subclasses are frozen dataclasses whose fields are the method's options."""

    name: ClassVar[str]
    folds: ClassVar[bool] = False  # needs non-negative input
    centres: ClassVar[bool] = False  # ignores the means, so it gets centred blocks at any scale
    supervised: ClassVar[bool] = False  # needs `Block.labels`
    uses_labels: ClassVar[bool] = False  # reads them if there are any, without needing them
    takes_numeric_label: ClassVar[bool] = False  # as well as classes
    needs_only_moments: ClassVar[bool] = False  # makes no pass if given `Blocks.second_moments`
    counts_copies: ClassVar[bool] = True  # a repeated row, and so a weighted one, counts for more
    invertible: ClassVar[bool] = True
    keeps_units: ClassVar[bool] = True  # codes grow with the data, so `scale="none"` restores units

    sample_size: int | None = option(
        None, "Rows that the driver fits on before any pass; sized to the table if unset.",
        kind=int, low=2,
    )  # fmt: skip

    def __post_init__(self) -> None:
        for name, declared in options_of(self).items():
            checked = declared.checked(getattr(self, name), f"{self.name} option {name}")
            object.__setattr__(self, name, checked)

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        """The largest k. Called before any pass, so it may also refuse the features outright."""
        return len(features)

    @property
    def paper(self) -> bool:
        """Whether it trains as the thesis does, which is on z-scores."""
        return False

    @property
    def ignores_row_size(self) -> bool:
        """Whether twice a row has twice its codes, so that training may resize the rows."""
        return False

    @property
    def epoch_limit(self) -> int | None:
        """The length of a progress bar, if the method has one."""
        return getattr(self, "max_epochs", None)

    @property
    def warm_starts(self) -> bool:
        """Whether it can start from `Training.start`."""
        return False

    @property
    def needs_label(self) -> bool:
        """With these options."""
        return self.supervised

    def require_inverse(self) -> None:
        if not self.invertible:
            raise InputError(
                f"{self.name} has no inverse, so it gives neither rebuilt rows nor errors. "
                "Choose a method that has one, such as n2mfn2."
            )

    def for_observed_cells(self) -> Completing | None:
        """This method as it fits a table of which few cells are observed, if it can."""
        return None

    def label_to_read(self, label: str | None, setting: str) -> str | None:
        """The user's label column if this method learns from it. `setting` is how they name one."""
        if self.supervised and label is None:
            raise InputError(f"{self.name} learns from classes. Name their column with {setting}.")
        if self.needs_label and label is None:
            raise InputError(
                f"Supervision needs a label. Name its column with {setting}, or set supervision "
                "to 0."
            )
        return label if self.needs_label or self.uses_labels else None

    @abstractmethod
    def fit(self, data: Blocks, training: Training) -> Arrays:
        """Everything that `encode` and `decode` need, as finite numeric arrays."""

    @abstractmethod
    def encode(self, arrays: Arrays, block: Block) -> Array:
        """rows × k. A row's code must not depend on the other rows of its block."""

    def encode_with_prior(self, arrays: Arrays, block: Block, features: int) -> Array:
        """`encode`, with codes that stay near the typical ones where few cells are observed."""
        return self.encode(arrays, block)

    def encoding_matrix(self, arrays: Arrays) -> Array | None:
        """n × k, if a complete row's codes are its product with this, clipped at 0 if folded."""
        return None

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        """rows × n, folded if the method folds. By default, codes × components."""
        return np.asarray(codes @ self.components(arrays))

    def components(self, arrays: Arrays) -> Array | None:
        """k × n: what each factor stands for, or None if the method has no such matrix."""
        return arrays.get("W")

    @property
    def lifts_codes(self) -> bool:
        """Whether the codes are signed ones plus an offset, so that 0 does not mean "none"."""
        return False

    @property
    def decodes_linearly(self) -> bool:
        """Whether `decode` is codes × a matrix plus a constant row."""
        return True

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        """The axis of each array that runs over the block's columns, to store them by name."""
        return {"V": 0, "W": 1}

    def stored_rows(self, arrays: Arrays) -> int:
        """How many of the user's rows can be read back from these arrays."""
        return 0

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        """The canonical order, sign and scale of the factors."""
        return OutputMap.identity(training.k)

    def draw(
        self,
        data: Blocks,
        training: Training,
        rows: int,
        by_energy: bool = True,
        favour: tuple[float, ...] = (),
    ) -> Sample:
        """The user's `sample_size` rows, or else `rows` if the driver can afford them."""
        size = self.sample_size or min(rows, max(data.max_sample_rows, 4 * training.k))
        return data.sample(size, training.seed, by_energy, favour)


@dataclass(frozen=True)
class Completing(Method):
    """Fits blocks that store only their observed cells, so that cost follows those cells."""

    @abstractmethod
    def held_out_error(self, data: Blocks, training: Training) -> float:
        """The relative error on cells of a sample that were left out of a fit to it."""
