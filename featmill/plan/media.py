"""What a feature of images or tensors says of its raw values."""

from featmill.errors import OptionError
from featmill.spec.features import Feature
from featmill.steps.images import Channels, Resize
from featmill.values.images import DEFAULT_MAX_PIXELS, MediaOptions
from featmill.values.kinds import Kind, TypeName

_IMAGE_RANK = 3


def media_kind(feature: Feature, type: TypeName) -> Kind:
    """The kind of a feature's column. An image's or a tensor's own sizes are not lists."""
    shape = tuple(feature.shape)
    if type != "image" and (feature.max_pixels or feature.palette):
        raise OptionError(f"`max_pixels` and `palette` are for images, not for {type}. Remove them.")
    if type == "tensor":
        return Kind(type, item_shape=shape or None, item_format="tensor", item_dtype=feature.dtype or "float32")
    if type != "image":
        if feature.dtype:
            raise OptionError(f"`dtype` is for tensors and images, not for {type}. Remove it, or set `type: tensor`.")
        return Kind(type, shape)
    if feature.dtype not in (None, "uint8", "uint16"):
        raise OptionError(f"images are uint8 or uint16. For an array of {feature.dtype}, set `type: tensor`.")
    shape = shape or (None,) * _IMAGE_RANK
    if len(shape) < _IMAGE_RANK or (shape[-1] or 0) > 4:
        raise OptionError(
            "an image's shape is [height, width, channels], with 1 to 4 channels and null for a size that varies. "
            "A list of images is [null, height, width, channels]."
        )
    lists, item_shape = shape[:-_IMAGE_RANK], shape[-_IMAGE_RANK:]
    return Kind(type, lists, item_shape=item_shape, item_format="original", item_dtype=feature.dtype or "uint8")


def media_options(feature: Feature, is_label: bool) -> MediaOptions:
    if feature.type != "image":
        return MediaOptions()
    palette_ids = feature.palette == "ids" if feature.palette else _is_mask(feature, is_label)
    return MediaOptions(feature.max_pixels or DEFAULT_MAX_PIXELS, palette_ids)


def _is_mask(feature: Feature, is_label: bool) -> bool:
    if feature.shape and feature.shape[-1] is not None:
        return feature.shape[-1] == 1
    if any(isinstance(step, Channels) and step.count > 1 for step in feature.steps):
        return False
    by_nearest = any(isinstance(step, Resize) and step.method == "nearest" for step in feature.steps)
    return by_nearest or (is_label and bool(feature.steps))
