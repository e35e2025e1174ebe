"""The parameters that `Reducer` and `ReducerModel` share, declared once."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from pyspark.ml.param import Param, Params, TypeConverters

from nmfspark.errors import InputError, unknown_name
from nmfspark.methods.registry import DEFAULT_METHOD, METHODS
from nmfspark.model.explanations.reasons import REASON_COUNT
from nmfspark.model.settings import FitSettings
from nmfspark.options import Option, options_of, takes_keywords

_columns = partial(Option, None, kind=str, many=True, typed="Sequence[str]")
FIT_PARAMETERS = {  # a fitted model cannot change these
    "method": Option(DEFAULT_METHOD, "The method.", str, choices=METHODS),
    **options_of(FitSettings),
    "options": Option(None, "The method's own parameters, by name.", dict),
    "labelCol": Option(None, "The label, for lda, pdlpp and the option supervision.", str),
    "weightCol": Option(
        None, "Row weights: 3 counts as three copies, and 0 leaves a row out of the fit.", str
    ),
    "stagingPath": Option(None, "Where blocks go when the platform refuses to cache.", str),
}
PARAMETERS = FIT_PARAMETERS | {
    "inputCols": _columns("Feature columns: numbers, arrays, vectors or maps."),
    "inputCol": Option(None, "One feature column, usually an array or a vector.", str),
    "categoricalCols": _columns("Feature columns to one-hot encode."),
    "outputCol": Option("embedding", "The column to add.", str),
    "outputType": Option("vector", "The type of that column.", str, choices=("vector", "array")),
    "errorCol": Option(None, "A column to add with each row's reconstruction error.", str),
    "topFactorCol": Option(None, "A column to add with each row's segment, counted from 1.", str),
    "anomalyCol": Option(None, "A column to add with each row's anomaly score, from 0 to 1.", str),
    "reasonsCol": Option(None, "A column to add with each row's most unusual cells.", str),
    "numReasons": REASON_COUNT,
}


class BaseParams(Params):
    """Each parameter also has Spark's usual getter and setter, such as `getK` and `setK`."""

    _fixed: Mapping[str, Any] = {}  # a model's parameters that its fit has settled

    @takes_keywords(PARAMETERS)
    def __init__(self, **params: Any) -> None:
        """Take any of the parameters, by name."""
        super().__init__()
        defaults = {name: declared.default for name, declared in PARAMETERS.items()}
        self._setDefault(**{name: value for name, value in defaults.items() if value is not None})
        self.setParams(**params)

    @takes_keywords(PARAMETERS)
    def setParams(self, **params: Any) -> Self:
        """Set the parameters that are given, and keep the others. None restores a default."""
        for name, value in params.items():
            if name not in PARAMETERS:
                raise unknown_name("parameter", name, PARAMETERS)
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self

    def set(self, param: Param[Any], value: Any) -> None:
        self._set(**{param.name: value})

    def clear(self, param: Param[Any]) -> None:
        self._require_unchanged(param.name, PARAMETERS[param.name].default)
        super().clear(param)

    def _set(self, **params: Any) -> Self:
        for name, value in params.items():
            self._require_unchanged(name, value)
        return super()._set(**params)

    def _require_unchanged(self, name: str, value: Any) -> None:
        if name in self._fixed and value != self._fixed[name]:
            raise InputError(
                f"This model was fitted with {name}={self._fixed[name]!r}, which cannot change. "
                f"Set {name} on a Reducer, and fit again."
            )

    def _get(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None


def _convert(name: str, value: Any) -> Any:
    if not PARAMETERS[name].many:
        return PARAMETERS[name].checked(value, name)
    if isinstance(value, str):  # a name may hold commas, so text is not split
        raise InputError(f"{name} must be a list of names. Write [{value!r}].")
    return TypeConverters.toListString(list(value))


def _declare(name: str, declared: Option) -> None:
    def getter(self: BaseParams) -> Any:
        return self._get(name)

    def setter(self: BaseParams, value: Any) -> BaseParams:
        return self.setParams(**{name: value})

    getter.__annotations__ = {"return": declared.annotation.replace("Sequence", "list")}
    setter.__annotations__ = {"value": declared.annotation, "return": "Self"}
    setattr(BaseParams, name, Param(Params._dummy(), name, declared.help, partial(_convert, name)))
    for verb, accessor in (("get", getter), ("set", setter)):
        accessor.__name__ = f"{verb}{name[0].upper()}{name[1:]}"
        accessor.__doc__ = declared.described
        setattr(BaseParams, accessor.__name__, accessor)


for _name, _declared in PARAMETERS.items():
    _declare(_name, _declared)

if TYPE_CHECKING:  # type checkers cannot follow `_declare`, so they get a generated subclass
    from nmfspark.spark.signatures import ReducerParams as ReducerParams
else:
    ReducerParams = BaseParams
