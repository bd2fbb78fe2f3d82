from tests.storage.conftest import anywhere, disk, gcs, gcs_endpoint, no_settings, s3, s3_endpoint  # noqa: F401
