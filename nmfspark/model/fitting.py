"""From a scanned table to a model: scale, fold, fit, and put the factors in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.columns import MAX_MASKED_VALUES
from nmfspark.data.cross_products import MAX_CROSS_PRODUCT_FEATURES
from nmfspark.data.folding import Folding
from nmfspark.data.layout import ABSENT, FeatureLayout
from nmfspark.data.scaled_table import Inheritance, ScaledTable, ScaleRequest, scale_observed_cells
from nmfspark.data.scaling import SCALES, Scaling
from nmfspark.data.table import Packer, ScannedTable, new_packer
from nmfspark.errors import InputError, quoted_list
from nmfspark.limits import MAX_FACTORS, MAX_WEIGHTS
from nmfspark.model.auto_k import AUTO, choose_k
from nmfspark.model.auto_k_observed import choose_k_by_fits
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Completing, Method, Metric, Training
from nmfspark.model.stability import replicates, with_stability
from nmfspark.options import option, options_of

_DEFAULT_K = 10
_FEW_OBSERVED = 0.25  # below this share of cells, filling in the rest would swamp them


@dataclass(frozen=True)
class FitSettings:
    """What every interface asks of a fit, whatever it calls these."""

    method: Method = field()
    k: int | str | None = option(
        None, f"Number of factors, or auto; if unset, {_DEFAULT_K} or as many as the table allows.",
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
        "What a pair or entry is that long form, a map or a sparse matrix leaves out. missing is "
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
            if not (method := self.method.for_observed_cells()):
                raise InputError(
                    f"{self.method.name} cannot take absent cells as missing. Only n2mfn2 in its "
                    "default recipe can, and nmf with its default loss and no l1 or l2."
                )
            object.__setattr__(self, "method", method)

    def layout_to_read(self, layout: FeatureLayout) -> FeatureLayout:
        """`layout`, with the meaning that these settings give to an absent cell."""
        wide = [s for s in layout.inputs if s.kind == "category" and s.width > MAX_MASKED_VALUES]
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
        k = self.k if isinstance(self.k, int) else min(_DEFAULT_K, width, most)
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


def fit_model(
    table: ScannedTable,
    settings: FitSettings,
    listener: Callable[[Metric], None] | None = None,
    parent: Model | None = None,
    rescale: bool = False,
) -> tuple[Model, Training]:
    """With a `parent`, an earlier fit with the same settings, keep its factors' identity.

    What `auto` or `counts` decided for the parent's columns is kept too, unless `rescale` is set.
    """
    table.check()
    if _few_are_observed(table) and settings.scale != "counts":
        settings = replace(settings, method=settings.method.for_observed_cells() or settings.method)
    method, layout = settings.method, table.layout
    k = settings.factors_for(layout)
    prepared = _scaled(table, settings, None if rescale else parent)
    scaled, scaling, unit = prepared.blocks, prepared.scaling, prepared.unit
    if not scaled.energy:
        raise _all_dead(method, table, scaling)
    data, folding = scaled, None
    if method.folds:
        folding = Folding(layout.width, prepared.signed)
        data = data.map(folding, len(folding.sources))
    if isinstance(k, int):
        training = Training(k, settings.seed, layout.features, folding=folding)
    else:
        training = _with_chosen_k(prepared, settings, layout, folding, parent)
    if parent and parent.k != training.k:
        training.notes.append(f"The last run had k = {parent.k}, so its factors were not kept.")
        parent = None
    training.notes += prepared.notes

    def fit(start: Arrays | None) -> tuple[Model, Training]:
        own = replace(training, start=start, listener=listener)
        own.metrics, own.notes = list(own.metrics), list(own.notes)
        arrays = method.fit(data, own)
        output = method.output_map(arrays, data, own)
        model = Model(
            method, settings.seed, settings.scale, layout, scaling, unit, folding, arrays, output
        )
        return model, own

    model, report = fit(None)
    if not all(np.isfinite(array).all() for array in (*model.arrays.values(), model.output.scale)):
        raise InputError(
            f"{method.name} diverged on this table. Try its default options, or another scale."
        )
    if len(model.output.dead) == model.k:
        raise _all_dead(method, table, scaling)
    if parent:
        from nmfspark.model.refit import refit_from  # scipy.optimize is slow to import

        model, report = refit_from(parent, model, report, fit, scaled)
    if settings.stability:
        model = with_stability(model, scaled, report)
    _report_data_quality(model, table, report)
    if table.stats.is_weighted and not method.counts_copies:
        report.notes.append(
            f"{method.name} uses each distinct row once, however many copies it has. So "
            "weights shape the scaling and the segments, but do not pull the map to heavy rows."
        )
    if rows := method.stored_rows(model.arrays):
        report.notes.append(
            f"The model holds {rows:,} of your rows. Protect it as you protect the table."
        )
    return model, report


def _scaled(table: ScannedTable, settings: FitSettings, parent: Model | None) -> ScaledTable:
    method, inheritance = settings.method, None
    if isinstance(method, Completing):
        return scale_observed_cells(table, settings.scale)
    if parent and isinstance(parent.scaling, AutoScaling):
        inheritance = Inheritance(parent.scaling, parent.layout.features)
    request = ScaleRequest(settings.scale, method.centres, method.folds, method.ignores_row_size)
    return table.scaled_for(request, inheritance)


def _few_are_observed(table: ScannedTable) -> bool:
    counts = table.stats.moments.count
    return bool(counts.sum() < _FEW_OBSERVED * table.stats.rows * np.count_nonzero(counts))


def _all_dead(method: Method, table: ScannedTable, scaling: Scaling) -> InputError:
    penalties = [
        f"{name} = {size:g}" for name in ("l1", "l2") if (size := getattr(method, name, 0))
    ]
    if table.stats.rows == 1:
        cause = "the table has 1 sample row. Check the input and its filter"
    elif scaling.constant.all():
        cause = "every feature is constant or null. Check the input and its filter"
    elif table.layout.width == 1 and not penalties:
        cause = "the table has 1 feature(s), and the method needs more"
    elif penalties:
        cause = f"the penalty outweighs the data. Lower the option {' or '.join(penalties)}"
    else:
        cause = "it found nothing that tells the rows apart. Try its default options, or pca"
    return InputError(f"Every factor of {method.name} would be 0 in every row: {cause}.")


def _with_chosen_k(
    table: ScaledTable,
    settings: FitSettings,
    layout: FeatureLayout,
    folding: Folding | None,
    parent: Model | None,
) -> Training:
    scaled, scaling = table.blocks, table.scaling
    before, most = parent.k if parent else None, settings.max_factors(layout)
    training = Training(most, settings.seed, layout.features, folding=folding)
    if isinstance(settings.method, Completing):
        k, tried = choose_k_by_fits(settings.method, scaled, layout.features, settings.seed, before)
    else:
        check = partial(replicates, settings.method, training) if folding else None
        from_floor = folding and isinstance(scaling, AutoScaling) and not scaling.is_counts
        centre = scaling.scaled_mean if from_floor else None
        k, tried = choose_k(scaled, most, settings.seed, before, check, centre)
    error = next(metric.value for metric in tried if metric.k == k)
    note = (
        f"Chose k = {k}, of 1 to {tried[-1].k}: it predicts held-out cells with a relative error "
        f"of {error:.3f}."
    )
    return replace(training, k=k, metrics=tried, notes=[note])


def _report_data_quality(model: Model, table: ScannedTable, training: Training) -> None:
    features, scaling = np.array(model.layout.features, object), model.scaling
    empty = scaling.observed == 0
    constant = scaling.constant & ~empty
    dead = np.array(factor_names(model.k))[model.output.dead]
    absent = table.stats.rows - scaling.observed
    missing = sum(  # a null category is one cell, however many indicators it masks
        round(absent[span].max() if source.kind == "category" else absent[span].sum())
        for source, span in model.layout.spans()
    )
    training.record("missing_cells", missing)
    training.record("constant_features", constant.sum())
    training.record("dead_factors", len(dead))
    if isinstance(model.method, Completing):
        share = scaling.observed.mean() / table.stats.rows
        training.notes.append(
            f"Fitted to the {scaling.observed.sum():,.0f} observed cells, {share:.1%} of the "
            "table. Rows and features with few of them stay close to the typical ones."
        )
    elif missing:
        training.notes.append(f"Missing cells: {missing:,}. No row was dropped.")
    if empty.any():
        training.notes.append(f"Null in every row: {quoted_list(features[empty])}.")
    if constant.any():
        training.notes.append(
            f"Constant, and restored by the inverse: {quoted_list(features[constant])}."
        )
    if len(dead):
        training.notes.append(f"Dead, 0 in every row: {quoted_list(dead)}. A lower k fits as well.")
