"""Single requests to S3, through boto3."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO

import boto3
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED, exceptions
from botocore.client import BaseClient
from botocore.config import Config

from featmill.storage.object_store import (
    CONNECTIONS,
    TIMEOUT_SECONDS,
    Download,
    ObjectStore,
    Page,
    StoreError,
    bucket_and_key,
    no_bucket,
)
from featmill.storage.store import Entry

# S3 takes up to 5 GiB in one request.
_IN_PARTS = TransferConfig(multipart_threshold=1 << 30, multipart_chunksize=64 << 20, use_threads=False)
_NO_WHOLE_ANSWER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    urllib3.exceptions.HTTPError,
)
# These come with a status that doesn't say to try again: 400, or 200 from a copy or a delete of many.
_TRANSIENT_CODES = ("InternalError", "RequestTimeout", "ServiceUnavailable", "SlowDown")


@dataclass(frozen=True, repr=False)
class S3Store(ObjectStore[BaseClient]):
    """The fields are Beam's flags. What they leave open, boto3 takes from the environment and `~/.aws`."""

    advice = "Check the bucket's policy, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if set, AWS_ENDPOINT_URL."
    deletes_in_request = 1000

    s3_endpoint_url: str | None = None
    s3_region_name: str | None = None
    s3_access_key_id: str | None = None
    s3_secret_access_key: str | None = None
    s3_session_token: str | None = None
    s3_api_version: str | None = None
    s3_verify: str | None = None
    s3_disable_ssl: bool = False

    def connect(self) -> BaseClient:
        region = self.s3_region_name or os.environ.get("AWS_REGION")
        session = boto3.Session(self.s3_access_key_id, self.s3_secret_access_key, self.s3_session_token, region)
        config = Config(
            retries={"total_max_attempts": 1},
            max_pool_connections=CONNECTIONS,
            read_timeout=TIMEOUT_SECONDS,
            signature_version=None if session.get_credentials() else UNSIGNED,  # A public bucket needs no keys.
        )
        return session.client(
            "s3",
            endpoint_url=self.s3_endpoint_url,
            api_version=self.s3_api_version,
            use_ssl=not self.s3_disable_ssl,
            verify=self.s3_verify,
            config=config,
        )

    @contextlib.contextmanager
    def translated(self, path: str) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise _refusal(path, status, error.response.get("Error", {})) from None
        except _NO_WHOLE_ANSWER as error:
            raise StoreError(None, str(error)) from None
        except (exceptions.BotoCoreError, ValueError) as error:  # Such as an unknown profile, or a mistyped endpoint.
            raise StoreError(HTTPStatus.BAD_REQUEST, str(error)) from None

    def _head(self, client: BaseClient, path: str) -> Entry:
        found = client.head_object(**_named(path))
        modified = found["LastModified"].timestamp()
        return Entry(path, found["ContentLength"], modified, found["ETag"], found.get("ContentEncoding", ""))

    def _page(self, client: BaseClient, prefix: str, token: str | None, delimiter: str) -> Page:
        bucket, key = bucket_and_key(prefix)
        given = {name: value for name, value in (("ContinuationToken", token), ("Delimiter", delimiter)) if value}
        page = client.list_objects_v2(Bucket=bucket, Prefix=key, **given)
        entries = [
            Entry(f"s3://{bucket}/{found['Key']}", found["Size"], found["LastModified"].timestamp())
            for found in page.get("Contents", [])
        ]
        entries += [Entry(f"s3://{bucket}/{found['Prefix']}", 0, 0) for found in page.get("CommonPrefixes", [])]
        return Page(entries, page.get("NextContinuationToken"))

    def _get(self, client: BaseClient, path: str, start: int, stop: int | None) -> Download:
        part = {"Range": f"bytes={start}-{stop - 1 if stop else ''}"} if start or stop else {}
        found = client.get_object(**_named(path), **part)
        return Download(found["Body"].read(), found["ETag"], found.get("ContentEncoding", ""))

    def _put(self, client: BaseClient, path: str, file: BinaryIO, size: int) -> None:
        if size < _IN_PARTS.multipart_threshold:  # There `upload_fileobj` would close the file, which a retry needs.
            client.put_object(**_named(path), Body=file)
        else:
            client.upload_fileobj(file, **_named(path), Config=_IN_PARTS)

    def _put_if(self, client: BaseClient, path: str, content: bytes, version: str | None) -> str:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        return client.put_object(**_named(path), Body=content, **condition)["ETag"]

    def _copy(self, client: BaseClient, source: str, target: str) -> None:
        client.copy(_named(source), **_named(target), Config=_IN_PARTS)

    def _delete(self, client: BaseClient, paths: Sequence[str]) -> None:
        if len(paths) == 1:
            client.delete_object(**_named(paths[0]))
            return
        bucket, _ = bucket_and_key(paths[0])
        keys = [{"Key": bucket_and_key(path)[1]} for path in paths]
        for error in client.delete_objects(Bucket=bucket, Delete={"Objects": keys, "Quiet": True}).get("Errors", []):
            if error.get("Code") != "NoSuchKey":
                raise _refusal(paths[0], HTTPStatus.FORBIDDEN, error | {"Message": f"for {error['Key']}"})


def _named(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), bucket_and_key(path), strict=True))


def _refusal(path: str, status: int, error: dict[str, str]) -> Exception:
    code = error.get("Code", "")
    if code == "NoSuchBucket":
        return no_bucket(path)
    answer = " ".join(filter(None, dict.fromkeys([str(status), code, error.get("Message")])))
    status = HTTPStatus.SERVICE_UNAVAILABLE if code in _TRANSIENT_CODES else status
    return StoreError(status, f"the store answered {answer}")
