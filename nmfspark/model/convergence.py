"""The warning that both kinds of estimator give when a fit stops at its limit."""

import warnings

from nmfspark.model.method import Method, Training


def warn_if_cut_short(method: Method, training: Training) -> None:
    """A user who sets `tol` or the limit to 0 has asked for a fixed amount of work."""
    limit = training.stop_reason.limit
    if limit and 0 not in (getattr(method, "tol", None), getattr(method, limit, None)):
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and seldom needed

        message = f"{method.name} reached {limit} before it converged. Raise {limit}, or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
