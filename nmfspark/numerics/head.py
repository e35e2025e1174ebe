"""The head of a supervised network: one linear layer from the codes to the label.

Classes have a softmax and cross-entropy, and a number has half its squared error. As in the
network, codes and scores are units × rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays

HEAD = "head"  # (k + 1) × outputs; the last row is the bias
_MAX_DEVIATIONS = 5  # a number is clipped here, so that a few huge ones do not decide the fit
_DAMPING = 0.03


def is_labelled(labels: Array) -> Array:
    return np.asarray(~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0)


def with_ones(codes: Array) -> Array:
    return np.vstack([codes, np.ones(codes.shape[1], codes.dtype)])


@dataclass(frozen=True)
class Head:
    classes: int  # 0 for a number
    mean: float = 0  # a number is predicted as its z-score
    deviation: float = 1
    class_weights: tuple[float, ...] = ()  # with a mean of 1 over the rows; none if all are 1
    weight: float = 1  # of a labelled row's loss, as a share of `error`
    error: float = 1  # half the squared reconstruction error of a mean row

    def sums(self, weights: Array, codes: Array, block: Block) -> tuple[Arrays, Array]:
        """The weighted `label_loss` and the head's gradient; and the gradient at the codes."""
        assert block.labels is not None
        losses, delta = self.losses(weights, codes, block.labels)
        row_weights = self.row_weights(block.labels).astype(codes.dtype) * (
            self.weight * self.error
        )
        if block.weights is not None:
            row_weights *= block.weights
        delta *= row_weights
        sums = {
            "label_loss": (losses * row_weights).sum(dtype=np.float64),
            HEAD: np.vstack([codes @ delta.T, delta.sum(axis=1)]),
        }
        return sums, weights[:-1] @ delta

    def row_weights(self, labels: Array) -> Array:
        """0 for a row without a label."""
        if self.class_weights:
            return np.asarray(np.array([*self.class_weights, 0], np.float32)[labels])
        return is_labelled(labels)

    def losses(self, weights: Array, codes: Array, labels: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient at the scores. Neither means anything if unlabelled."""
        scores = _scores(weights, codes)
        if not self.classes:
            scores -= self.z_scores(labels).astype(scores.dtype)
            return np.square(scores[0]) / 2, scores
        own = labels, np.arange(len(labels))
        losses = -scores[own]
        losses += _softmax(scores)
        scores[own] -= 1
        return losses, scores

    def z_scores(self, labels: Array) -> Array:
        z_scores = np.nan_to_num((labels - self.mean) / self.deviation)
        return np.asarray(z_scores.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))

    def curvature(self, weights: Array, codes: Array, shares: Array) -> Array:
        """Of the weighted loss at the scores, summed over rows with these `shares`."""
        if not self.classes:
            return np.full((1, 1), self.weight * self.error * shares.sum(), codes.dtype)
        chances = _scores(weights, codes)
        _softmax(chances)
        matrix = np.diag(chances @ shares) - (chances * shares) @ chances.T
        # Adding one number to every score changes nothing, so undamped it has no inverse.
        matrix += np.diag(_DAMPING * matrix.diagonal() + _DAMPING**3 * shares.sum())
        return np.asarray(self.weight * self.error * matrix, codes.dtype)

    def at_error(self, error: float) -> Head:
        return replace(self, error=float(error))


def _scores(weights: Array, codes: Array) -> Array:
    scores: Array = weights[:-1].T @ codes
    scores += weights[-1][:, None]
    return scores


def _softmax(scores: Array) -> Array:
    """Turn scores into probabilities in place, and return each row's log-sum-exp."""
    highest = scores.max(axis=0)
    scores -= highest
    # Smaller probabilities would be subnormal in later products, which is many times slower.
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    totals = scores.sum(axis=0)
    scores /= totals
    return np.asarray(highest + np.log(totals))
