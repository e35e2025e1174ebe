"""Where supervised training starts: linear models of the label, on the sample's labelled rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, Matrix
from nmfspark.errors import InputError
from nmfspark.numerics.cost import Cost
from nmfspark.numerics.head import Head, is_labelled
from nmfspark.numerics.network import Network
from nmfspark.numerics.quasi_newton import QuasiNewton
from nmfspark.numerics.spectrum import Spectrum, row_shares, spectrum

_STEPS, _HEAD_STEPS = 25, 6
_SETTLED = 3e-5  # share of the loss
_RIDGE = 1.5  # against the sum of the rows' losses
_DAMPING = 0.01  # of a column's mean energy
_CLIPPED = 0.02  # share of the rows in which the label's factor is 0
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
        self.loss_by_chance = max(self.loss(self._by_chance, self._no_codes.T), _TINY)

    def loss(self, weights: Array, codes: Array) -> float:
        """The mean loss of a head with these weights. `codes` is rows × k."""
        return float(self.head.losses(weights, codes.T, self.labels)[0] @ self.shares)

    def deviations(self, codes: Array) -> Array:
        shares = row_shares(self.block)
        return np.asarray(np.sqrt(shares @ np.square(codes - shares @ codes)))

    def head_for(self, codes: Array) -> Array:
        axes = spectrum(replace(self.block, values=codes - self.shares @ codes, missing=None), 1, 0)
        return self._linear_model(codes, axes, _HEAD_STEPS)

    def with_label_factor(self, network: Network, values: Matrix, axes: Spectrum) -> Network:
        """A shallow network with the label's linear predictor in place of the likest factor.

        Codes are clipped at 0, so a head over them only comes near a linear model. On a small
        table, training that closed the gap would also fit noise.
        """
        slopes = self._linear_model(values, axes, _STEPS)[:-1]
        slope = slopes[:, 1] - slopes[:, 0] if self.head.classes else slopes[:, 0]
        score, codes, shares = values @ slope, network.encode(values), self.shares
        likeness = (shares * (score - shares @ score)) @ codes / (self.deviations(codes) + _TINY)
        if not likeness.any():
            return network
        factor = np.abs(likeness).argmax()
        slope = slope * np.sign(likeness[factor])
        # The encoder has no bias, so the shift comes from the mix of columns that is nearest to 1.
        one = axes.solve((shares @ values)[:, None], _damping(axes) / 10)[:, 0]
        slope -= np.quantile(values @ slope, _CLIPPED) * one
        code, V = np.maximum(values @ slope, 0), network.weights["V"].copy()
        V[:, factor] = slope * ((shares * code) @ codes[:, factor]) / (shares @ code**2 + _TINY)
        return Network(network.wiring, network.weights | {"V": V})

    def _linear_model(self, values: Matrix, axes: Spectrum, steps: int) -> Array:
        """Logistic or least-squares regression on `values`, in the form of a head's weights."""
        shares, ridge, outputs = self.shares, _RIDGE / len(values), self._by_chance.shape[1]
        mean, identity = shares @ values, np.eye(outputs, dtype=np.float32)
        inverse = np.linalg.inv(self.head.curvature(self._by_chance, self._no_codes, shares))
        damping = _damping(axes) + ridge * float(inverse.diagonal().min())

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


def _damping(axes: Spectrum) -> float:
    return _DAMPING * axes.energy / axes.axes.shape[1] + _TINY
