"""Servers last for the whole run, and tests share their one bucket: each works below a folder of its own."""

import os

import pytest

from tests.storage.buckets import S3, Disk, Gcs
from tests.storage.fake_gcs import gcs_server
from tests.storage.proxy import Proxy
from tests.storage.seaweed import ACCESS_KEY, SECRET_KEY, s3_server

_SERVED = [pytest.param(name, marks=pytest.mark.services) for name in ("s3", "gcs")]


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def gcs_endpoint(tmp_path_factory):
    with gcs_server(tmp_path_factory.mktemp("gcs")) as endpoint:
        yield endpoint


@pytest.fixture
def no_settings(only_loopback, monkeypatch):
    """Neither this machine's settings nor the flags of an earlier pipeline."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setattr("apache_beam.io.filesystems.FileSystems._pipeline_options", None)


@pytest.fixture
def s3(no_settings, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv(S3.variable, s3_endpoint)
    return S3(s3_endpoint)


@pytest.fixture
def gcs(no_settings, gcs_endpoint, monkeypatch):
    monkeypatch.setenv(Gcs.variable, gcs_endpoint)
    return Gcs(gcs_endpoint)


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path / "disk")


@pytest.fixture(params=_SERVED)
def bucket(request):
    """S3, then GCS."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["disk", *_SERVED])
def anywhere(request):
    """A disk, S3, then GCS."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(bucket, monkeypatch):
    """Stands between featmill and the bucket. The bucket's own methods go past it."""
    with Proxy(bucket.endpoint) as proxy:
        monkeypatch.setenv(bucket.variable, proxy.endpoint)
        yield proxy
