"""Linear discriminant analysis for far more features than photos, worked from their dot products.

The scatter within classes includes that among augmented views of one wing. The discriminant thus learns to
ignore focus, exposure and damage even where a class has a single specimen.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from trapnet.core.wings.judge import Array

#: Added to the scatter in every direction, relative to its total for one photo.
_SHRINKAGE = 0.015


@dataclass(frozen=True)
class Discriminant:
    """A wing's scores are its dot products with the training rows, times `weights`, plus `bias`.

    For `centres` and `metric`, see `Familiar`.
    """

    weights: Array
    bias: Array
    centres: Array
    metric: Array


def fit_discriminant(gram: Array, classes: Array, photos: int) -> Discriminant:
    """`gram` holds the dot products among the rows, which show `photos` photos. Classes count from 0."""
    count = classes.max() + 1
    means = (classes[:, None] == np.arange(count)) / np.bincount(classes)
    to_means = gram @ means
    between = means.T @ to_means
    residual_to_means = to_means - between[classes]
    scatter = gram - to_means[:, classes]
    scatter -= residual_to_means.T[classes]
    scatter[np.diag_indices_from(scatter)] += (
        _SHRINKAGE * scatter.trace() / photos + 1e-6 * gram.trace() / len(gram)
    )
    solved = cho_solve(cho_factor(scatter.T, overwrite_a=True, check_finite=False), residual_to_means)
    # By Woodbury's identity, these mixtures of rows are the class means times the inverse scatter.
    whitened = means - solved + means @ (means.T @ solved) * np.bincount(classes)[classes, None]

    # Measure from the mean of the class means, so that a class's size gives it no advantage.
    centring = np.eye(count) - 1 / count
    weights = whitened @ centring
    products = to_means.T @ weights
    bias = -products.mean(axis=0)
    products = centring @ products
    # A score is the reach along a class's direction. Plain distance would shun classes with few photos,
    # whose noisy means lie far from everything.
    radii = np.sqrt(np.maximum(products.diagonal(), 1e-12))
    scale = 1 / (radii * radii.mean())
    values, vectors = np.linalg.eigh(products)
    metric = radii[:, None] * vectors[:, 1:] / np.sqrt(np.maximum(values[1:], 1e-6 * values[-1] + 1e-12))
    return Discriminant(weights * scale, bias * scale, products * scale, metric)
