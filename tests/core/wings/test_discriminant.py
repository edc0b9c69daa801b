import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.wings import discriminant


@given(st.lists(st.integers(2, 8), min_size=2, max_size=5), st.integers(0, 99))
def test_dot_products_give_the_textbook_discriminant(sizes, seed):
    random = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(sizes)), sizes)
    rows = random.normal(size=(len(classes), 60)) + 2 * random.normal(size=(len(sizes), 60))[classes]
    new = random.normal(size=(7, 60))
    found = discriminant.fit_discriminant(rows @ rows.T, classes, len(rows))

    means = np.array([rows[classes == each].mean(axis=0) for each in range(len(sizes))])
    scatter = (rows - means[classes]).T @ (rows - means[classes])
    inverse = np.linalg.inv(scatter + discriminant._SHRINKAGE * scatter.trace() / len(rows) * np.eye(60))
    centred = means - means.mean(axis=0)
    radii = np.sqrt(np.diag(centred @ inverse @ centred.T))
    expected = (new - means.mean(axis=0)) @ inverse @ centred.T / radii / radii.mean()
    assert new @ rows.T @ found.weights + found.bias == pytest.approx(expected, abs=1e-2)
    assert np.linalg.norm(found.centres @ found.metric, axis=1) == pytest.approx(
        radii / radii.mean(), abs=1e-2
    )
