import numpy as np
import pytest
from sklearn.preprocessing import QuantileTransformer

from tests.plain import one

RANDOM = np.random.default_rng(0)
TRAIN = {
    "few": RANDOM.normal(size=40),
    "many": RANDOM.lognormal(size=5000),
    "ties": RANDOM.poisson(3, size=3000).astype(float),
    "mostly zero": RANDOM.exponential(size=2500) * (RANDOM.random(2500) < 0.3),
}


@pytest.mark.parametrize("to", ["uniform", "normal"])
@pytest.mark.parametrize("train", TRAIN.values(), ids=TRAIN)
def test_it_equals_scikit_learn(train, to):
    other = np.linspace(train.min() - 1, train.max() + 1, 101)
    result = one("float", [{"quantile": to}], train.tolist(), other.tolist(), batches=3)
    theirs = QuantileTransformer(n_quantiles=min(1000, len(train)), output_distribution=to, subsample=None)
    theirs.fit(train[:, None])
    np.testing.assert_allclose(result.train["x"], theirs.transform(train[:, None])[:, 0], atol=1e-7)
    np.testing.assert_allclose(result.other["x"], theirs.transform(other[:, None])[:, 0], atol=1e-7)


def test_a_constant_is_in_the_middle_and_missing_values_stay_missing():
    result = one("int", [{"quantile": "normal"}], [7, None, 7], [6, 8], optional=True)
    assert (result.train["x"], result.other["x"]) == ([0, None, 0], [0, 0])
