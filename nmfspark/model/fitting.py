"""From a scanned table to a model: scale, fold, fit, and put the factors in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.folding import Folding
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.scaled_table import Inheritance, ScaledTable, ScaleRequest, scale_observed_cells
from nmfspark.data.scaling import Scaling
from nmfspark.data.table import ScannedTable
from nmfspark.errors import InputError, quoted_list
from nmfspark.model.auto_k import choose_k, choose_k_by_fits
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Completing, Method, Metric, Training
from nmfspark.model.refit import refit_from
from nmfspark.model.settings import FitSettings
from nmfspark.model.stability import replicates, with_stability

_FEW_OBSERVED = 0.25  # below this share of cells, filling in the rest would swamp them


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
    was_completing = parent is not None and isinstance(parent.method, Completing)
    if (was_completing or _few_are_observed(table)) and settings.scale != "counts":
        settings = replace(settings, method=settings.method.for_observed_cells() or settings.method)
    method, layout = settings.method, table.layout
    method.label_to_read(layout.label.column if layout.label else None, "the label")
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
    if parent and was_completing != isinstance(method, Completing):
        training.notes.append(
            "Most cells are now missing, which needs another kind of model than the last run's. "
            "So its factors were not kept."
        )
        parent = None
    training.notes += prepared.notes

    def fit(start: Arrays | None) -> tuple[Model, Training]:
        own = replace(training, start=start, listener=listener, label=layout.label)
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
    if isinstance(method := settings.method, Completing):
        k, tried = choose_k_by_fits(
            lambda k: method.held_out_error(scaled, Training(k, settings.seed, layout.features)),
            most,
            before,
        )
    else:
        check = partial(replicates, method, training) if folding else None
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
    masked = (absent[span] for _, span in model.layout.categories if span.stop > span.start)
    # A null category is one cell, however many indicators it masks.
    missing = round(absent.sum() - sum(each.sum() - each.max() for each in masked))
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
