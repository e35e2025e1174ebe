"""The parameters that `Reducer` and `ReducerModel` share, declared once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pyspark.ml.param import Param, Params, TypeConverters

from nmfspark.errors import InputError, unknown_name
from nmfspark.methods.registry import DEFAULT_METHOD, METHODS
from nmfspark.model.fitting import FitSettings
from nmfspark.options import Option, options_of

Self = TypeVar("Self", bound="ReducerParams")
_FIT = options_of(FitSettings)
PARAMETERS = {
    "method": Option(DEFAULT_METHOD, "The method's name.", str, choices=METHODS),
    "k": _FIT["k"],
    "seed": _FIT["seed"],
    "scale": _FIT["scale"],
    "inputCols": Option(None, "Feature columns: numbers, arrays, vectors or maps.", str, many=True),
    "inputCol": Option(None, "One feature column, usually an array or a vector.", str),
    "labelCol": Option(None, "The classes, for supervised methods.", str),
    "categoricalCols": Option(None, "Feature columns to one-hot encode.", str, many=True),
    "outputCol": Option("embedding", "The column to add.", str),
    "outputType": Option("vector", "Its type.", str, choices=("vector", "array")),
    "errorCol": Option(None, "A column to add with each row's reconstruction error.", str),
    "stagingPath": Option(None, "Where blocks go when the platform refuses to cache.", str),
    "options": Option(None, "The method's own parameters, by name.", dict),
}


class ReducerParams(Params):
    """Each parameter also has Spark's usual getter and setter, such as `getK` and `setK`."""

    def __init__(self) -> None:
        super().__init__()
        defaults = {name: declared.default for name, declared in PARAMETERS.items()}
        self._setDefault(**{name: value for name, value in defaults.items() if value is not None})

    def setParams(self: Self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in PARAMETERS:
                raise unknown_name("parameter", name, PARAMETERS)
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    def _get(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


def _converter(name: str, declared: Option) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if not declared.many:
            return declared.checked(value, name)
        if isinstance(value, str):  # a name may hold commas, so text is not split
            raise InputError(f"{name} must be a list of names. Write [{value!r}].")
        return TypeConverters.toListString(list(value))

    return convert


def _declare(name: str, declared: Option) -> None:
    def getter(self: ReducerParams) -> Any:
        return self._get(name)

    def setter(self: Self, value: Any) -> Self:
        return self.setParams(**{name: value})

    parameter = Param(Params._dummy(), name, declared.help, _converter(name, declared))
    setattr(ReducerParams, name, parameter)
    for verb, accessor in (("get", getter), ("set", setter)):
        accessor.__doc__ = declared.help
        setattr(ReducerParams, f"{verb}{name[0].upper()}{name[1:]}", accessor)


for _name, _declared in PARAMETERS.items():
    _declare(_name, _declared)
