"""A model as rows of plain numbers and text: the form in which stores and saved models hold it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.data.arrow import as_lists
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.folding import Folding
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.observed import ObservedScaling
from nmfspark.data.scaling import Scaling
from nmfspark.errors import InputError
from nmfspark.locations import redact
from nmfspark.methods.registry import make_method
from nmfspark.model.explanations.state import Explanations
from nmfspark.model.fitted import Model
from nmfspark.model.method import Completing
from nmfspark.model.output_map import OutputMap

FORMAT_VERSION = 2
SCHEMA = pa.schema(
    {
        "name": pa.string(),  # of the array
        "position": pa.int64(),
        "feature": pa.string(),
        "part": pa.string(),  # positive or negative, for a folded column
        "values": pa.list_(pa.float64()),
        "text": pa.string(),  # the JSON header, in the row named "model"
    }
)
_HEADER = "model"
_GROUPS = ("scaling", "output", "folding", "explanations")  # other arrays are the method's own


def require_known_format(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format {version}, and this nmfspark reads up to {FORMAT_VERSION}. "
            "Upgrade nmfspark."
        )


def to_records(model: Model) -> pa.Table:
    plain = (model.layout.features, None)
    folded = (model.folded_features, model.folded_parts)
    axes = model.method.feature_axes(model.arrays)
    # name → the array, the axis that its rows run along, and those rows' features and parts
    entries: dict[str, tuple[Array, int | None, Any]] = {
        name: (np.asarray(array), axes.get(name), folded) for name, array in model.arrays.items()
    }
    entries |= {f"scaling.{name}": (a, 0, plain) for name, a in model.scaling.to_arrays().items()}
    entries |= {f"output.{name}": (a, None, None) for name, a in vars(model.output).items()}
    if model.folding:
        entries["folding.signed"] = (model.folding.signed, None, None)
    if model.stabilities is not None:
        entries["output.stabilities"] = (model.stabilities, None, None)
    if model.explanations:
        explaining = model.explanations.to_arrays()
        entries |= {f"explanations.{name}": (a, None, None) for name, a in explaining.items()}
    if model.has_components:  # derived, for readers in SQL: these are in the embedding's order
        entries["output.loadings"] = (model.signed_components, 1, plain)
        entries["output.components"] = (model.components, 1, folded)

    forms, tables = {}, []
    for name, (array, axis, names) in entries.items():
        if axis is not None and array.shape[axis : axis + 1] != (len(names[0]),):
            axis = None
        forms[name] = {"dtype": array.dtype.name, "shape": array.shape, "axis": axis}
        if array.dtype.kind in "iu" and np.abs(array.astype(float)).max(initial=0) >= 2**53:
            forms[name]["halves"] = True  # a double cannot hold these whole
            array = np.ascontiguousarray(array).view(np.uint32)
        tables.append(_rows(name, array, axis, *(names if axis is not None else (None, None))))
    header = {
        "format": FORMAT_VERSION,
        "method": model.method.name,
        "options": vars(model.method),
        "seed": model.seed,
        "scale": model.scale,
        "unit": model.unit,
        "layout": asdict(model.layout),
        "arrays": forms,
        "names": model.names,
        "labels": model.explanations.labels if model.explanations else (),
    }
    if isinstance(model.method, Completing):
        header["observed_cells"] = True
    header["digest"] = _digest(header, map(_values, tables))
    first = {"name": _HEADER, "position": 0, "text": json.dumps(header)}
    return pa.concat_tables([pa.Table.from_pylist([first], SCHEMA), *tables])


@contextmanager
def reading_model(place: object) -> Iterator[None]:
    """Damage can break any reader in any way, so every failure here gets the same message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(getattr(error, "java_exception", error)).partition("\n")[0]
        raise _damaged(redact(f"The model in {place}"), redact(cause)) from None


def _damaged(model: str, cause: str) -> InputError:
    return InputError(
        f"{model} is damaged or cannot be read ({cause}). Restore it from a copy, or train again."
    )


def _values(records: pa.Table) -> Array:
    return np.asarray(pc.list_flatten(records["values"]))


def _digest(header: dict[str, Any], arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for values in arrays:  # writers may change the sign of a NaN or of a zero
        digest.update((np.where(np.isnan(values), np.nan, values) + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()


def from_records(records: pa.Table) -> Model:
    records = records.sort_by("position")

    def named(name: str) -> pa.Table:
        return records.filter(pc.equal(records["name"], name))

    header = json.loads(named(_HEADER)["text"][0].as_py())
    require_known_format(header["format"], "The model")
    values = {name: _values(named(name)) for name in header["arrays"]}
    digest = header.pop("digest", None)  # version 0.1.0 wrote none
    if digest is not None and digest != _digest(header, values.values()):
        raise _damaged("The model", "it has changed since it was written")
    groups: dict[str, Arrays] = {name: {} for name in (*_GROUPS, "")}
    for name, form in header["arrays"].items():
        group, _, member = name.partition(".")
        if group not in groups or not member:
            group, member = "", name
        groups[group][member] = _array(values[name], form)
    label = header["layout"]["label"]
    inputs = tuple(map(_input, header["layout"]["inputs"]))
    layout = FeatureLayout(inputs, label and _input(label), header["layout"].get("absent", "zero"))
    method = make_method(header["method"], header["options"])
    completing = method.for_observed_cells() if header.get("observed_cells") else None
    kind = AutoScaling if "origin" in groups["scaling"] else Scaling
    explanations = None
    if groups["explanations"]:
        explanations = Explanations.from_arrays(groups["explanations"], tuple(header["labels"]))
    return Model(
        completing or method,
        header["seed"],
        header["scale"],
        layout,
        (ObservedScaling if completing else kind)(**groups["scaling"]),
        header["unit"],
        Folding(layout.width, **groups["folding"]) if groups["folding"] else None,
        groups[""],
        OutputMap(groups["output"]["order"], groups["output"]["scale"]),
        explanations,
        tuple(header.get("names", ())),
        groups["output"].get("stabilities"),
    )


def _rows(
    name: str,
    array: Array,
    axis: int | None,
    features: Sequence[str] | None,
    parts: Sequence[str] | None,
) -> pa.Table:
    """One row per step along `axis`; without one, per first index, or one row for a vector."""
    if not array.size:
        return SCHEMA.empty_table()
    array = np.atleast_2d(array) if axis is None else np.moveaxis(array, axis, 0)
    count = len(array)
    nulls = pa.nulls(count, pa.string())
    values = as_lists(array.reshape(count, -1).astype(np.float64))
    columns = [pa.repeat(name, count), np.arange(count), features or nulls, parts or nulls]
    return pa.table([*columns, values, nulls], schema=SCHEMA)


def _array(values: Array, form: dict[str, Any]) -> Array:
    shape, axis = form["shape"], form["axis"]
    values = values.astype(np.uint32).view(form["dtype"]) if "halves" in form else values
    if not axis:
        return values.astype(form["dtype"]).reshape(shape)
    stored = values.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :])
    return np.ascontiguousarray(np.moveaxis(stored, 0, axis), form["dtype"])


def _input(described: dict[str, Any]) -> FeatureColumn:
    return replace(FeatureColumn(**described), names=tuple(described["names"]))
