"""What the deep models share: the encoder's layers and their widths."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import ClassVar

from nmfspark.errors import InputError
from nmfspark.limits import MAX_WEIGHTS
from nmfspark.methods.neural.base import Neural
from nmfspark.model.method import Training
from nmfspark.numerics.network import Layer
from nmfspark.options import option

_SPARE_UNITS = 32  # beyond k, in the first hidden layer
_SPARE_WEIGHTS = 1 << 19  # what those may add on a wide table


@dataclass(frozen=True)
class Deep(Neural):
    usual_depth: ClassVar[int]
    guided: ClassVar[bool] = False  # every encoder layer after the first also receives X
    coding_function: ClassVar[str] = "relu"  # in the default recipe

    depth: int | None = option(
        None, "Encoder layers, the codes included; the thesis's number if unset.",
        kind=int, low=2, high=8,
    )  # fmt: skip
    widths: tuple[int, ...] | None = option(
        None, "Units in each hidden layer before the codes; sized to the table if unset.",
        kind=int, low=1, many=True,
    )  # fmt: skip

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth and self.widths and len(self.widths) != self.depth - 1:
            raise InputError(
                f"{self.name} with depth {self.depth} has {self.depth - 1} hidden layer(s), but "
                f"widths lists {len(self.widths)}. Give widths alone."
            )

    @property
    def layer_count(self) -> int:
        return len(self.widths) + 1 if self.widths else self.depth or self.usual_depth

    @property
    def encoder(self) -> tuple[Layer, ...]:
        # ELU is steadier, but so nearly linear that it learns a label far more slowly.
        hidden = "relu" if self.supervision else "elu"
        functions = [hidden] * (self.layer_count - 1) + [self.coding_function]
        return tuple(
            Layer(
                f"V{number}",
                "sigmoid" if self.paper else function,
                bias=None if self.paper else f"b{number}",
                guide=f"G{number}" if self.guided and number > 1 else None,
            )
            for number, function in enumerate(functions, 1)
        )

    def hidden_widths(self, width: int, training: Training) -> tuple[int, ...]:
        k = training.k
        if not self.widths and not self.paper:
            return self._usual_widths(width, k)
        depth, span = self.layer_count, len(training.features) - k
        widths = self.widths or tuple(k + span * left // depth for left in range(depth - 1, 0, -1))
        if min(widths) < k and not (self.paper or self.guided):
            raise InputError(
                f"The codes of {self.name} pass through every layer, so widths must be at least "
                f"k = {k}, not {min(widths)}."
            )
        largest = max(map(prod, self.wiring.shapes(width, widths, k).values()))
        if largest > 2 * MAX_WEIGHTS:  # that limit counts unfolded features
            raise InputError(
                f"Hidden widths of {list(widths)} give {self.name} a layer of {largest:,} weights, "
                f"past the limit of {2 * MAX_WEIGHTS:,}. Set the option widths lower."
            )
        return widths

    def _usual_widths(self, width: int, k: int) -> tuple[int, ...]:
        # Hidden units do nothing for a linear decoder. Otherwise it shares them with the head.
        tasks = 2 if self.supervision and not self.decodes_linearly else 1
        spare = min(tasks * _SPARE_UNITS, max(_SPARE_WEIGHTS // width, 4))
        # A guided network's codes bypass the hidden layers, which then need no k units for them.
        passing = min(k, spare) if self.guided else k
        return (passing + spare,) * (self.layer_count - 1)
