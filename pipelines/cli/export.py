"""`featmill export`."""

import click

from featmill.pipelines.terminal import result


@click.command(short_help="Write a data set's preprocessing as a SavedModel.")
@click.argument("folder", metavar="DIR")
@click.option("-o", "--output", required=True, metavar="OUT", help="The model's folder.")
@click.option("--overwrite", is_flag=True, help="Replace a SavedModel that is there.")
def export(folder: str, output: str, overwrite: bool) -> None:
    """Write the preprocessing of the data set in DIR as a SavedModel that TF Serving can feed and fetch.

    Its signature serving_default takes raw columns as dense tensors, and examples takes serialized Examples.
    """
    from featmill.dataset.dataset import Dataset
    from featmill.serving.model.folder import ModelFolder

    data, target = Dataset(folder), ModelFolder(output, overwrite)
    from featmill.serving.model.export import export_model  # Only now, as TensorFlow takes seconds.

    signature = export_model(data.stored, None, target)["serving_default"]
    result(f"Wrote {target.path}")
    (_, inputs), outputs = signature.structured_input_signature, signature.structured_outputs
    for title, tensors in (("Inputs", inputs), ("Outputs", outputs)):
        result(f"{title} of serving_default:")
        for name, tensor in tensors.items():
            result(f"  {name}  {tensor.dtype.name} {tensor.shape}")
