"""The settings of a fit, declared once for the job and both kinds of estimator."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from nmfspark.data.columns import MAX_MASKED_VALUES
from nmfspark.data.cross_products import MAX_CROSS_PRODUCT_FEATURES
from nmfspark.data.layout import ABSENT, FeatureLayout
from nmfspark.data.scaling import SCALES
from nmfspark.data.table import Packer, new_packer
from nmfspark.errors import InputError
from nmfspark.limits import MAX_FACTORS, MAX_WEIGHTS
from nmfspark.model.auto_k import AUTO, DEFAULT_K
from nmfspark.model.method import Method
from nmfspark.options import option, options_of


@dataclass(frozen=True)
class FitSettings:
    """What every interface asks of a fit, whatever it calls these."""

    method: Method = field()
    k: int | str | None = option(
        None, f"Number of factors, or auto; if unset, {DEFAULT_K} or as many as the table allows.",
        kind=int, low=1, high=MAX_FACTORS, words=(AUTO,),
    )  # fmt: skip
    scale: str = option(
        "auto",
        "auto: decided from each column's values; standard in the paper recipe. counts: damped, "
        "with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores. "
        "none: as is.",
        choices=SCALES,
    )
    seed: int = option(0, "The same rows and seed give the same model.", low=0, high=2**53)
    absent: str = option(
        "zero",
        "The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing "
        "for ratings and readings.",
        choices=ABSENT,
    )
    stability: bool = option(
        False, "Measure how well each factor replicates, by fitting two halves of a sample."
    )

    def __post_init__(self) -> None:
        for name, declared in options_of(self).items():
            object.__setattr__(self, name, declared.checked(getattr(self, name), name))
        if self.scale == "auto" and self.method.paper:
            object.__setattr__(self, "scale", "standard")
        if self.absent == "missing":
            if self.scale == "counts":
                raise InputError(
                    "The scale counts takes an absent cell as 0, so absent cannot be missing. "
                    "Use the scale auto for ratings and readings."
                )
            if getattr(self.method, "supervision", 0):
                raise InputError(
                    "Supervision cannot take absent cells as missing. Set absent to zero, or "
                    "supervision to 0."
                )
            if not (method := self.method.for_observed_cells()):
                raise InputError(
                    f"{self.method.name} cannot take absent cells as missing. Only n2mfn2 in its "
                    "default recipe can, and nmf with its default loss and no l1 or l2."
                )
            object.__setattr__(self, "method", method)

    def layout_to_read(self, layout: FeatureLayout) -> FeatureLayout:
        """`layout`, with the meaning that these settings give to an absent cell."""
        wide = [s for s, _ in layout.categories if s.width > MAX_MASKED_VALUES]
        if wide and self.absent == "missing":
            raise InputError(
                f"Where absent cells are missing, a category may have {MAX_MASKED_VALUES} values, "
                f"and {wide[0].column!r} has {wide[0].width:,}. Group its rare values."
            )
        return replace(layout, absent=self.absent)

    def max_factors(self, layout: FeatureLayout) -> int:
        return self.method.max_factors(layout.features, layout.label.width if layout.label else 0)

    def factors_for(self, layout: FeatureLayout) -> int | str:
        """The k to fit, or AUTO. Call it before the scan, to refuse an impossible k early."""
        width, most = layout.width, self.max_factors(layout)
        if self.k == AUTO and most > 0:
            return AUTO
        k = self.k if isinstance(self.k, int) else min(DEFAULT_K, width, most)
        if k > width:
            raise InputError(f"k is {k}, but the table has only {width} feature(s). Lower k.")
        if not 0 < k <= most:
            raise InputError(
                f"{self.method.name} gives at most {most} factor(s) for this table, and k is {k}. "
                "Lower k, or choose another method."
            )
        if k * width > MAX_WEIGHTS:
            raise InputError(
                f"{width:,} features × k = {k} is past the limit of {MAX_WEIGHTS:,} weights. "
                "Lower k, or drop the rarest features."
            )
        return k

    def packer_for(self, layout: FeatureLayout, weighted: bool = False) -> Packer:
        """What the scan of a table should keep, if nothing but this fit will use it."""
        in_one_scan = self.method.needs_only_moments and self.scale in ("standard", "none")
        fits = layout.width <= MAX_CROSS_PRODUCT_FEATURES and self.k != AUTO
        return new_packer(keeps_blocks=weighted or self.stability or not (in_one_scan and fits))
