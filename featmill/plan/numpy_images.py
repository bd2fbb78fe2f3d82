"""Gives a spec image steps that need no TensorFlow."""

from featmill.spec.features import Feature
from featmill.spec.model import Spec
from featmill.steps.images import ImageStep, InNumpy, fused


def with_numpy_images(spec: Spec) -> Spec:
    """Returns the spec with each image step in its NumPy form, and the same spec if it has none."""
    features = (*spec.features.values(), *spec.derive.values())
    if not any(isinstance(step, ImageStep) for feature in features for step in feature.steps):
        return spec
    sections = {"features": spec.features, "derive": spec.derive}
    return spec.model_copy(
        update={key: {name: _in_numpy(one) for name, one in section.items()} for key, section in sections.items()}
    )


def _in_numpy(feature: Feature) -> Feature:
    steps = [
        InNumpy.model_construct(chained=step.parts()) if isinstance(step, ImageStep) else step
        for step in fused(feature.steps)
    ]
    return feature.model_copy(update={"steps": steps})
