"""A sample's labelled rows, and linear models of their label."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, Matrix
from nmfspark.errors import InputError
from nmfspark.numerics.cost import Cost
from nmfspark.numerics.head import Head, is_labelled
from nmfspark.numerics.quasi_newton import QuasiNewton
from nmfspark.numerics.spectrum import Spectrum, row_shares, spectrum

_HEAD_STEPS = 6
_SETTLED = 3e-5  # share of the loss
RIDGE = 1.5  # against the sum of the rows' losses
_DAMPING = 0.01  # of a column's mean energy
_BALANCE, _RAREST = 0.3, 0.002
_TINY = 1e-12


class LabelledRows:
    """The rows of a sample that have a label. `classes` is 0 if that is a number."""

    def __init__(self, sample: Block, classes: int, balanced: bool) -> None:
        assert sample.labels is not None
        known = np.flatnonzero(is_labelled(sample.labels))
        self.labels = sample.labels[known]
        if len(np.unique(self.labels)) < 2:
            raise InputError(
                "Supervision needs a label with at least 2 values, and the fitted rows have "
                "1 class or none. Label more rows, or set supervision to 0."
            )
        self.block = sample if len(known) == len(sample) else sample[known]
        self.shares = row_shares(self.block)
        self.share_of_sample = float(row_shares(sample)[known].sum(dtype=np.float64))
        if classes:
            weights = _class_weights(self.labels, self.shares, classes) if balanced else ()
            self.head = Head(classes, class_weights=weights)
            self.shares = self.shares * self.head.row_weights(self.labels)
            biases = np.log(np.bincount(self.labels, self.shares, classes) + _TINY)
        else:
            mean = np.average(self.labels, weights=self.shares.astype(np.float64))
            size = np.abs(self.labels - mean).max()  # so that no square overflows
            deviation = size * np.sqrt(self.shares @ np.square((self.labels - mean) / size))
            self.head, biases = Head(0, float(mean), float(deviation)), np.zeros(1)
        self._by_chance = biases[None].astype(np.float32)  # a head that reads no code
        self._no_codes = np.zeros((0, len(known)), np.float32)
        self.loss_by_chance = max(self._loss(self._by_chance.repeat(len(known), axis=0)), _TINY)

    def left(self, weights: Array, codes: Matrix) -> float:
        """The share of the loss by chance that a head leaves. `codes` is rows × k."""
        return self._loss(np.asarray(codes @ weights[:-1] + weights[-1])) / self.loss_by_chance

    def _loss(self, scores: Array) -> float:
        passing = np.eye(scores.shape[1] + 1, scores.shape[1], dtype=scores.dtype)
        return float(self.head.losses(passing, scores.T, self.labels)[0] @ self.shares)

    def deviations(self, codes: Array) -> Array:
        shares = row_shares(self.block)
        return np.asarray(np.sqrt(shares @ np.square(codes - shares @ codes)))

    def head_for(self, codes: Array) -> Array:
        axes = spectrum(replace(self.block, values=codes - self.shares @ codes, missing=None), 1, 0)
        return self.linear_model(codes, axes, _HEAD_STEPS, RIDGE)

    def linear_model(self, values: Matrix, axes: Spectrum, steps: int, ridge: float) -> Array:
        """Logistic or least-squares regression on `values`, in the form of a head's weights."""
        shares, outputs = self.shares, self._by_chance.shape[1]
        ridge *= min(2 * self.loss_by_chance, 1) / len(values)  # a rare class has a small loss
        mean, identity = shares @ values, np.eye(outputs, dtype=np.float32)
        inverse = np.linalg.inv(self.head.curvature(self._by_chance, self._no_codes, shares))
        damping = damping_for(axes) + ridge * float(inverse.diagonal().min())

        def precondition(gradients: Arrays, _: Arrays) -> Arrays:
            slopes = axes.solve(gradients["slopes"], damping)
            return {"slopes": slopes @ inverse, "bias": gradients["bias"] @ inverse}

        start = {"slopes": np.zeros((len(mean), outputs), np.float32), "bias": self._by_chance}
        search = QuasiNewton(start, (), precondition)
        for _ in range(steps):  # the bias is that of centred values
            slopes, bias = search.trial["slopes"], search.trial["bias"]
            passing = np.vstack([identity, bias - mean @ slopes])
            losses, delta = self.head.losses(passing, (values @ slopes).T, self.labels)
            delta *= shares
            total = delta.sum(axis=1)
            gradient = (delta @ values).T - np.outer(mean, total) + ridge * slopes
            loss, penalty = float(losses @ shares), ridge * float(np.vdot(slopes, slopes)) / 2
            search.tell(Cost(loss, penalty, {"slopes": gradient, "bias": total[None]}))
            if search.promise < _SETTLED * self.loss_by_chance:
                break
        slopes, bias = search.best["slopes"], search.best["bias"]
        return np.vstack([slopes, bias - mean @ slopes]).astype(np.float32)


def _class_weights(labels: Array, shares: Array, classes: int) -> tuple[float, ...]:
    """Of many classes the rare ones count for more, or a shallow encoder serves only the common."""
    if classes <= 2:
        return ()
    sizes = np.bincount(labels, shares, classes)
    weights = np.maximum(sizes, _RAREST) ** -_BALANCE
    return tuple((weights / (weights @ sizes)).tolist())


def damping_for(axes: Spectrum) -> float:
    return _DAMPING * axes.energy / axes.axes.shape[1] + _TINY
