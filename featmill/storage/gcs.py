"""Single requests to Google Cloud Storage, through Google's client."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO

import google.auth
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, NotFound
from google.auth import exceptions, impersonated_credentials
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption

from featmill.errors import SpecError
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
from featmill.storage.paths import GCS_EMULATOR
from featmill.storage.store import Entry

_ONCE = {"retry": None, "timeout": TIMEOUT_SECONDS}
_UPLOAD_CHUNK_BYTES = 16 << 20
_PAGE_ENTRIES = 1000
_NO_WHOLE_ANSWER = (requests.RequestException, urllib3.exceptions.HTTPError, exceptions.TransportError, DataCorruption)


@dataclass(frozen=True)
class GcsStore(ObjectStore[Client]):
    """The fields are Beam's flags."""

    advice = f"Check the account's roles, `gcloud auth application-default login` and, if set, {GCS_EMULATOR}."
    deletes_in_request = 1

    project: str | None = None
    job_name: str | None = None
    impersonate_service_account: str | None = None
    gcp_oauth_scopes: tuple[str, ...] = ("https://www.googleapis.com/auth/cloud-platform",)
    gcs_custom_audit_entries: tuple[tuple[str, str], ...] = ()

    def connect(self) -> Client:
        emulator = os.environ.get(GCS_EMULATOR)
        if emulator and not emulator.startswith(("http://", "https://")):
            raise SpecError(f"{GCS_EMULATOR} is {emulator}, which is no URL. Write http://{emulator}.")
        credentials = AnonymousCredentials() if emulator else self.credentials()
        session = AuthorizedSession(credentials)
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
        session.configure_mtls_channel()
        audit = {"x-goog-custom-audit-job": self.job_name} if self.job_name else {}
        client = Client(self.project, credentials, session, extra_headers=audit | dict(self.gcs_custom_audit_entries))
        client._bucket_metadata_cache = None  # For its traces, it would ask about the bucket after every 404.
        return client

    def credentials(self) -> Credentials:
        """Returns the account that Beam would act as, or none, which is enough for a public bucket."""
        try:
            credentials, _ = google.auth.default(self.gcp_oauth_scopes)
        except exceptions.DefaultCredentialsError:
            if self.impersonate_service_account or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
                raise
            return AnonymousCredentials()
        if not self.impersonate_service_account:
            return credentials
        *delegates, account = self.impersonate_service_account.split(",")
        return impersonated_credentials.Credentials(credentials, account, list(self.gcp_oauth_scopes), delegates)

    @contextlib.contextmanager
    def translated(self, path: str) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as error:
            raise StoreError(error.code, f"the store answered {error.code} {_reason(error)}") from None
        except _NO_WHOLE_ANSWER as error:
            raise StoreError(None, str(error)) from None
        except exceptions.GoogleAuthError as error:
            status = HTTPStatus.SERVICE_UNAVAILABLE if error.retryable else HTTPStatus.UNAUTHORIZED
            raise StoreError(status, str(error)) from None
        except ValueError as error:  # A name that no bucket can have.
            raise StoreError(HTTPStatus.BAD_REQUEST, str(error)) from None

    def _head(self, client: Client, path: str) -> Entry:
        blob = _blob(client, path)
        blob.reload(**_ONCE)
        return Entry(path, blob.size, blob.updated.timestamp(), str(blob.generation), blob.content_encoding or "")

    def _page(self, client: Client, prefix: str, token: str | None, delimiter: str) -> Page:
        bucket, key = bucket_and_key(prefix)
        fields = "items(name,size,updated),prefixes,nextPageToken"
        blobs = client.list_blobs(
            bucket,
            prefix=key,
            delimiter=delimiter or None,
            page_token=token,
            page_size=_PAGE_ENTRIES,
            fields=fields,
            **_ONCE,
        )
        try:
            page = next(blobs.pages)
        except NotFound:
            raise no_bucket(prefix) from None
        entries = [Entry(f"gs://{bucket}/{blob.name}", blob.size, blob.updated.timestamp()) for blob in page]
        entries += [Entry(f"gs://{bucket}/{folder}", 0, 0) for folder in page.prefixes]
        return Page(entries, blobs.next_page_token)

    def _get(self, client: Client, path: str, start: int, stop: int | None) -> Download:
        blob = _blob(client, path)
        part = {"start": start, "end": stop - 1 if stop else None} if start or stop else {}
        content = blob.download_as_bytes(raw_download=True, single_shot_download=True, **part, **_ONCE)
        return Download(content, str(blob.generation), blob.content_encoding or "")

    def _put(self, client: Client, path: str, file: BinaryIO, size: int) -> None:
        blob = _blob(client, path)
        blob.chunk_size = _UPLOAD_CHUNK_BYTES
        blob.upload_from_file(file, size=size, **_ONCE)

    def _put_if(self, client: Client, path: str, content: bytes, version: str | None) -> str:
        blob = _blob(client, path)
        blob.upload_from_string(content, if_generation_match=int(version or 0), **_ONCE)
        return str(blob.generation)

    def _copy(self, client: Client, source: str, target: str) -> None:
        token, _, _ = _blob(client, target).rewrite(_blob(client, source), **_ONCE)
        while token:
            token, _, _ = _blob(client, target).rewrite(_blob(client, source), token, **_ONCE)

    def _delete(self, client: Client, paths: Sequence[str]) -> None:
        _blob(client, paths[0]).delete(**_ONCE)


def _blob(client: Client, path: str) -> Blob:
    bucket, key = bucket_and_key(path)
    return client.bucket(bucket).blob(key)


def _reason(error: GoogleAPICallError) -> str:
    """Returns what the service said, without the request that the client adds to it."""
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError, RuntimeError):
        return str(error.response.json()["error"]["message"])
    return HTTPStatus(error.code).phrase if error.code in list(HTTPStatus) else ""
