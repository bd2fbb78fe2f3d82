"""What Beam's file systems for object stores need around them."""

import importlib.util
import re
from typing import BinaryIO

from apache_beam.io.filesystem import FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, S3Options

from featmill import internals
from featmill.errors import DataError, SpecError
from featmill.storage.folder import use_s3_settings

# For each scheme, its extra and the module that shows it to be installed.
_EXTRAS = {"s3": ("s3", "boto3"), "gs": ("gcs", "google.cloud.storage")}
# For each bucket, the options with which it has been reached.
_REACHED: dict[str, object] = {}


def store_of(path: str) -> FileSystem:
    """Returns Beam's file system for a URL. Raises `SpecError` if there is none."""
    scheme = FileSystems.get_scheme(path)
    if scheme in _EXTRAS:
        extra, module = _EXTRAS[scheme]
        if not _is_installed(module):
            raise SpecError(f"{path} needs the extra for {scheme}://. Install it: pip install 'featmill[{extra}]'")
        if not re.match(r"\w+://[^/*?[]+(/|$)", path):
            raise SpecError(f"{path} names no bucket. Write {scheme}://BUCKET/PATH, with no wildcard in the bucket.")
    if internals.file_system_options() is None:  # Beam's S3 client can't do without, and no pipeline has set any yet.
        FileSystems.set_options(PipelineOptions([]))
    if scheme == "s3":
        internals.fix_s3_client()
    try:
        return FileSystems.get_filesystem(path)
    except ValueError:
        raise SpecError(f"{path}: there is no file system for {scheme}://. Use a local path, s3:// or gs://.") from None


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def require_bucket(path: str) -> None:
    """To Beam a missing S3 bucket is an empty one, and it retries a wrong endpoint or missing keys for hours."""
    store_of(path)
    bucket, options = path.split("/")[2], internals.file_system_options()
    if not path.startswith("s3://") or _REACHED.get(bucket) is options:
        return
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        internals.s3_client(options).list_objects_v2(Bucket=bucket, MaxKeys=1)
    except (BotoCoreError, ClientError, ValueError) as error:
        code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
        if code == "NoSuchBucket":
            raise SpecError(f"There is no bucket s3://{bucket}. Check its name, or create it.") from None
        if code != "AccessDenied":  # A policy may allow only some prefixes.
            advice = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, for another server, AWS_ENDPOINT_URL."
            raise DataError(f"Can't reach s3://{bucket}: {str(error).rstrip('.')}. {advice}") from None
    _REACHED[bucket] = options
    if isinstance(options, PipelineOptions):
        flags = options.view_as(S3Options)
        use_s3_settings(
            bucket,
            endpoint_override=flags.s3_endpoint_url,
            region=flags.s3_region_name,
            access_key=flags.s3_access_key_id,
            secret_key=flags.s3_secret_access_key,
            session_token=flags.s3_session_token,
        )


def allow_empty(file: BinaryIO, path: str) -> None:
    """Call this before closing a file that may have been given no bytes."""
    if path.startswith("s3://") and not file.tell():
        internals.upload_empty_part(file)
