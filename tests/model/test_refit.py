from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nmfspark.data.layout import RawBlock
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods import PCA
from nmfspark.methods.registry import METHODS, make_method, method_class
from nmfspark.model.fitting import fit_model
from nmfspark.model.output_map import OutputMap
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings
from tests.tables import planted

FRAME = pd.DataFrame(planted(300, 8, 3), columns=list("abcdefgh"))


def rows_of(frame):
    return RawBlock(frame.to_numpy(), complete=True)


def fit(name, frame, parent=None, k=3):
    table = ScannedTable.in_memory(
        PCA(1).fit(frame).model_.layout, [pack_with_stats(rows_of(frame))]
    )
    return fit_model(table, FitSettings(make_method(name), k, "standard"), parent=parent)


def error(model):
    return np.linalg.norm(score_rows(model, rows_of(FRAME), errors=True).errors)


def cosines(training):
    return [metric.value for metric in training.metrics if metric.name == "parent_similarity"]


@pytest.mark.parametrize("name", [name for name in METHODS if method_class(name)().warm_starts])
def test_a_poor_parent_costs_a_refit_nothing(name):
    fresh = fit(name, FRAME, k=2)[0]
    rank_one = FRAME.apply(lambda _: FRAME["a"]) * [1, -1, 1, -1, -1, 1, 1, -1]
    poor = fit(name, rank_one, k=2)[0]
    dead = replace(poor, arrays={n: 0 * a if n == "W" else a for n, a in poor.arrays.items()})
    for parent in (poor, dead):
        model, training = fit(name, FRAME, parent, k=2)
        assert error(model) <= 1.02 * error(fresh)
        assert not len(model.output.dead)
        assert len(cosines(training)) == 2


def test_a_parent_that_fits_as_well_as_a_fresh_start_is_kept():
    table = FRAME.assign(**{c: np.random.default_rng(ord(c)).normal(size=300) for c in FRAME})
    layout = PCA(1).fit(table).model_.layout
    scanned = ScannedTable.in_memory(layout, [pack_with_stats(rows_of(table))])
    parent = fit_model(scanned, FitSettings(make_method("ica"), 5, "standard", seed=1))[0]
    assert min(cosines(fit("ica", table, parent, k=5)[1])) > 0.99


@pytest.mark.parametrize("name", ["n2mfn2", "nmf", "pca", "kernel-pca", "isomap"])
def test_a_parent_with_other_columns_is_matched_on_the_shared_ones(name):
    parent = fit(name, FRAME)[0]
    order = [2, 0, 1]
    parent = replace(
        parent, output=OutputMap(parent.output.order[order], parent.output.scale[order])
    )
    changed = FRAME.drop(columns="h").assign(new=FRAME["h"] + 0.1 * FRAME["a"]).iloc[:, ::-1]
    model, training = fit(name, changed, parent)
    before = score_rows(parent, rows_of(FRAME)).embedding
    after = score_rows(model, rows_of(changed)).embedding
    assert np.corrcoef(before.T, after.T)[:3, 3:].diagonal().min() > 0.9
    assert any("7 that both have. New: 'new'. Gone: 'h'." in note for note in training.notes)


def test_a_parent_with_no_shared_column_is_dropped_with_a_note():
    training = fit("pca", FRAME.add_prefix("z"), fit("pca", FRAME)[0])[1]
    assert not cosines(training)
    assert "shares no feature" in training.notes[0]


def test_a_parent_with_another_k_is_dropped_with_a_note():
    training = fit("pca", FRAME, fit("pca", FRAME, k=2)[0])[1]
    assert not cosines(training)
    assert "had k = 2" in training.notes[0]


def test_a_name_follows_its_factor_until_the_factor_changes():
    parent = fit("pca", FRAME)[0]
    swapped = replace(
        parent, output=OutputMap(parent.output.order[::-1], parent.output.scale[::-1])
    )
    model = fit("pca", FRAME, swapped.named({1: "weakest"}))[0]
    assert model.names == ("weakest", None, None)
    np.testing.assert_allclose(model.components[0], parent.components[2], atol=1e-6)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=FRAME.shape), columns=FRAME.columns)
    model, training = fit("pca", noise, fit("pca", FRAME, k=1)[0].named({1: "size"}), k=1)
    assert model.names == () and any("no longer 'size'" in note for note in training.notes)


def test_a_refit_never_passes_off_another_kind_of_model_as_its_parent():
    def fit_with_gaps(share, parent=None):
        frame = pd.DataFrame(planted(600, 20, 3)).add_prefix("x")
        values = frame.mask(np.random.default_rng(0).random(frame.shape) < share).to_numpy()
        packs = [pack_with_stats(RawBlock(values, complete=False))]
        table = ScannedTable.in_memory(PCA(1).fit(frame).model_.layout, packs)
        return fit_model(table, FitSettings(make_method("n2mfn2"), 3), parent=parent)

    mostly_missing, fuller = fit_with_gaps(0.77)[0], fit_with_gaps(0.73)[0]
    assert type(mostly_missing.method) is not type(fuller.method)
    kept, training = fit_with_gaps(0.73, mostly_missing)
    assert type(kept.method) is type(mostly_missing.method) and min(cosines(training)) > 0.8
    _, training = fit_with_gaps(0.77, fuller)
    assert not cosines(training) and any("were not kept" in note for note in training.notes)
