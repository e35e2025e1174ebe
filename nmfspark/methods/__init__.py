"""The methods, and a scikit-learn estimator for each: `from nmfspark.methods import N2MFN2`."""

from typing import TYPE_CHECKING, Any

from nmfspark.methods.registry import METHODS

if TYPE_CHECKING:
    from nmfspark.sklearn.signatures import *  # noqa: F403
else:
    _BY_CLASS_NAME = {class_name: name for name, (_, class_name) in METHODS.items()}
    __all__ = list(_BY_CLASS_NAME)

    def __getattr__(class_name: str) -> Any:
        # Executors import this package for every task's first block, and need no scikit-learn.
        if class_name not in _BY_CLASS_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {class_name!r}")
        from nmfspark.sklearn.estimator import estimator_class

        return estimator_class(_BY_CLASS_NAME[class_name])

    def __dir__() -> list[str]:
        return __all__
