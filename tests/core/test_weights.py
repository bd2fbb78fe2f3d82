import numpy as np
import pytest
from sklearn.utils.class_weight import compute_sample_weight

from featmill import Spec, SpecError
from featmill.plan.plan import Plan
from tests.building import build, column, write

FEATURES = {"y": {"type": "string", "steps": ["label"]}, "x": {"type": "float"}}


def test_the_classes_that_sample_leaves_in_train_are_balanced(tmp_path):
    classes = np.random.default_rng(0).choice(["a", "b", "c"], 600, p=[0.8, 0.15, 0.05])
    spec = {
        "input": {"files": write(tmp_path / "rows.csv", "y,x\n" + "".join(f"{y},1\n" for y in classes))},
        "features": FEATURES,
        "labels": ["y"],
        "sample": {"by": "y", "rates": {"a": 0.5}, "weight": "undo"},
        "weights": {"name": "w", "balance": "y"},
    }
    data = build(spec, tmp_path / "out", unit_bytes=500)
    labels = column(data, "y")
    np.testing.assert_allclose(column(data, "w"), compute_sample_weight("balanced", labels), rtol=1e-6)
    assert column(data, "undo") == [2 if label == 0 else 1 for label in labels]
    assert set(column(data, "w", "val") + column(data, "w", "test")) == {1}
    assert data.manifest["weights"]["rows"] == np.bincount(labels).tolist()


@pytest.mark.parametrize(
    ("weights", "labels", "message"),
    [
        ({"balance": "y"}, [], r"weights.balance: there is no label 'y'. Add it to `labels`"),
        ({"balance": "x"}, ["x"], "a class is a single int, bool or string, but 'x' is float"),
        ({"balance": "y", "name": "x"}, ["y"], "weights.name: a feature has this name"),
    ],
)
def test_a_mistake_says_what_to_change(weights, labels, message):
    with pytest.raises(SpecError, match=message):
        Plan.of(Spec(features=FEATURES, labels=labels, weights=weights))
