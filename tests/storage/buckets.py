"""A disk, S3 and GCS as a test sees them, without featmill. `variable` is what points a client at `endpoint`."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
import requests

from tests.storage.seaweed import BUCKET, client_for

# For what is the same above either client. A request to S3 costs a test three times as much as one to GCS.
slow_on_s3 = pytest.mark.parametrize(
    "bucket",
    [
        pytest.param("s3", marks=[pytest.mark.services, pytest.mark.slow]),
        pytest.param("gcs", marks=pytest.mark.services),
    ],
    indirect=True,
)


class Bucket:
    def below(self, folder):
        """The content of each file below a folder, by its name there."""
        keys = (key for key in self.keys(f"{folder}/") if not key.endswith("/"))
        return {key.removeprefix(f"{folder}/"): self.get(key) for key in keys}


class Disk(Bucket):
    def __init__(self, folder):
        self.root = str(folder)

    def put(self, key, content):
        path = Path(self.root, key)
        (path if key.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not key.endswith("/"):
            path.write_bytes(content)

    def get(self, key):
        return Path(self.root, key).read_bytes()

    def remove(self, key):
        Path(self.root, key).unlink()

    def keys(self, prefix):
        keys = (str(path.relative_to(self.root)) for path in Path(self.root).rglob("*") if path.is_file())
        return [key for key in keys if key.startswith(prefix)]


class S3(Bucket):
    root, variable = f"s3://{BUCKET}", "AWS_ENDPOINT_URL"

    def __init__(self, endpoint):
        self.endpoint, self.client = endpoint, client_for(endpoint)

    def put(self, key, content, encoding=None):
        self.client.put_object(
            Bucket=BUCKET, Key=key, Body=content, **{"ContentEncoding": encoding} if encoding else {}
        )

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def remove(self, key):
        self.client.delete_object(Bucket=BUCKET, Key=key)

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


class Gcs(Bucket):
    root, variable = f"gs://{BUCKET}", "STORAGE_EMULATOR_HOST"

    def __init__(self, endpoint):
        self.endpoint, self._session = endpoint, requests.Session()
        self._objects = f"{endpoint}/storage/v1/b/{BUCKET}/o"

    def _request(self, method, url, **arguments):
        reply = self._session.request(method, url, timeout=60, **arguments)
        reply.raise_for_status()
        return reply

    def put(self, key, content, encoding=None):
        facts = json.dumps({"name": key, "contentEncoding": encoding or ""})
        parts = {"facts": (None, facts, "application/json"), "content": (None, content, "application/octet-stream")}
        url = f"{self.endpoint}/upload/storage/v1/b/{BUCKET}/o"
        self._request("POST", url, params={"uploadType": "multipart"}, files=parts)

    def get(self, key):
        return self._request("GET", f"{self._objects}/{quote(key, safe='')}", params={"alt": "media"}).content

    def remove(self, key):
        self._request("DELETE", f"{self._objects}/{quote(key, safe='')}")

    def keys(self, prefix):
        listing = self._request("GET", self._objects, params={"prefix": prefix}).json()
        return [entry["name"] for entry in listing.get("items", [])]
