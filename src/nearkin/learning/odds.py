"""Calibrate the classes' shares of the vote into probabilities.

A class's log odds are `power x log(share + floor) + trend + bias`. The trend is a logistic
regression, which says how the odds slope across a neighbourhood.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.vectors import Vector
from nearkin.learning.descent import descend
from nearkin.learning.examples import deal
from nearkin.tables.scaling import Matrix

_PENALTIES = 30, 3, 0.3, 0.03
_STEPS, _FOLDS, _MOST_CLASSES = 20, 4, 100
_USUAL = 0.6, 0.4, -4.0  # the power, the trend's factor, and the floor's logarithm
_PULL = 2.0  # towards those, and towards no bias
_RUNNER_UP = 1e-3  # how far in log odds a class with no voter stays behind the best that has one


def chances(
    calibration: tuple[float, ...], shares: Matrix, trends: Any, has_voter: NDArray[np.bool_]
) -> Matrix:
    """Give [query, class]. The likeliest class is always some neighbour's."""
    power, floor, *biases = calibration
    odds = power * np.log(np.maximum(shares, 0) + floor) + trends + biases
    best = np.maximum.reduce(odds, 1, keepdims=True, initial=-1e300, where=has_voter)
    return softmax(np.where(has_voter, odds, np.minimum(odds, best - _RUNNER_UP)))


def softmax(odds: Matrix) -> Matrix:
    """Turn log odds into probabilities."""
    raised = np.exp(odds - np.maximum.reduce(odds, 1, keepdims=True))
    return raised / np.add.reduce(raised, 1, keepdims=True)


def brier(chances: Matrix, labels: NDArray[np.int64]) -> Vector:
    """Give each row's summed squared error. A label below 0 has no chance."""
    own = chances[np.arange(len(labels)), labels] * (labels >= 0)
    return np.einsum("ij,ij->i", chances, chances) - 2 * own + 1


def calibrate(
    shares: Matrix, trends: Matrix, labels: NDArray[np.int64], weights: Vector
) -> tuple[tuple[float, ...], float, float]:
    """Give the calibration, the factor for the trend, and the log loss.

    Neither a row's shares nor its trends may have seen its label.
    """
    # With a class's values together, sums over few classes run on whole vectors.
    shares, trends = np.maximum(shares, 0, order="F"), np.asfortranarray(trends)
    usual = np.append(_USUAL, np.zeros(shares.shape[1]))

    def objective(at: Vector) -> tuple[float, Vector]:
        power, factor, floor = at[0], at[1], np.exp(at[2])
        logarithms = np.log(raised := shares + floor)
        loss, blame = _log_loss(power * logarithms + factor * trends + at[3:], labels, weights)
        slopes = [np.sum(blame * each) for each in (logarithms, trends, power * floor / raised)]
        away = at - usual
        return loss + _PULL * away @ away, np.append(slopes, blame.sum(axis=0)) + 2 * _PULL * away

    bounds = [(0, 20), (0, 20), (-12, 2), *[(None, None)] * shares.shape[1]]
    found, loss = descend(objective, usual, _STEPS, bounds)
    power, factor, floor, *biases = found.tolist()
    return (power, float(np.exp(floor)), *biases), factor, loss


def fit_trends(
    coordinates: Matrix,
    labels: NDArray[np.int64],
    weights: Vector,
    units: NDArray[np.int64],
    classes: int,
) -> tuple[Matrix, Vector, Matrix]:
    """Give the slopes, [class, coordinate], the biases, and each row's trends by the other folds.

    The penalty is lightened for as long as that helps the rows that are left out.
    """
    folds, centre = deal(units, labels, _FOLDS), coordinates.mean(axis=0)
    if classes > _MOST_CLASSES or not folds.any():
        biases = np.log(np.bincount(labels, weights, classes) + 1)
        return np.zeros((classes, len(centre))), biases, np.tile(biases, (len(labels), 1))
    inputs = np.column_stack([coordinates - centre, np.ones(len(labels))])
    fits, best = np.zeros((folds.max() + 1, classes, inputs.shape[1])), None
    for penalty in _PENALTIES:
        unseen = np.empty((len(labels), classes))
        for fold in range(len(fits)):
            own = folds != fold
            fits[fold] = _logistic(inputs[own], labels[own], weights[own], penalty, fits[fold])
            unseen[~own] = inputs[~own] @ fits[fold].T
        # One wrong label should not decide the penalty.
        loss = -weights @ np.log(softmax(unseen)[np.arange(len(labels)), labels] + 1e-3)
        if best and loss > best[0]:
            break
        best = loss, fits.mean(axis=0), unseen
    assert best
    _, fit, unseen = best
    return fit[:, :-1], fit[:, -1] - fit[:, :-1] @ centre, unseen


def _logistic(
    inputs: Matrix, labels: NDArray[np.int64], weights: Vector, penalty: float, start: Matrix
) -> Matrix:
    penalties = np.append(np.full(inputs.shape[1] - 1, penalty), 1e-3)

    def objective(flat: Vector) -> tuple[float, Vector]:
        fit = flat.reshape(start.shape)
        loss, blame = _log_loss((fit @ inputs.T).T, labels, weights)
        return loss + np.sum(penalties * fit**2) / 2, (blame.T @ inputs + penalties * fit).ravel()

    return descend(objective, start.ravel(), _STEPS)[0].reshape(start.shape)


def _log_loss(odds: Matrix, labels: NDArray[np.int64], weights: Vector) -> tuple[float, Matrix]:
    """Also give its slope in each of the odds."""
    errors, own = softmax(odds), (np.arange(len(labels)), labels)
    loss = -weights @ np.log(errors[own] + 1e-300)
    errors[own] -= 1
    return float(loss), errors * weights[:, None]
