"""Listings with empty pages, which S3 may give and SeaweedFS never does. The real client asks a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from featmill import DataError
from featmill.storage.files import FILES
from featmill.storage.folder import Folder

ENTRY = (
    "<Contents><Key>d/{}</Key><LastModified>2030-01-01T00:00:00Z</LastModified><ETag>e</ETag><Size>1</Size></Contents>"
)


def page_of(pages, number):
    if pages[number] is None:
        return 404, "<Error><Code>NoSuchKey</Code><Message>The place is gone</Message></Error>"
    more = number + 1 < len(pages)
    token = f"<NextContinuationToken>{number + 1}</NextContinuationToken>" if more else ""
    facts = f"<KeyCount>{len(pages[number])}</KeyCount><IsTruncated>{str(more).lower()}</IsTruncated>{token}"
    return 200, f"<ListBucketResult>{facts}{''.join(map(ENTRY.format, pages[number]))}</ListBucketResult>"


@pytest.fixture
def pages(no_settings):
    """The names on each page of every listing. None is a page that the server refuses."""
    listed = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            (number,) = parse_qs(urlsplit(self.path).query).get("continuation-token", ["0"])
            status, body = page_of(listed, int(number))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        keys = {"s3_access_key_id": "test", "s3_secret_access_key": "test", "s3_region_name": "us-east-1"}
        FileSystems.set_options(PipelineOptions([], s3_endpoint_url=f"http://127.0.0.1:{server.server_port}", **keys))
        yield listed
        server.shutdown()


@pytest.mark.parametrize("layout", [[["a"], [], [], ["b", "c"]], [[], ["a", "b"], ["c"], []]])
def test_an_empty_page_does_not_end_a_listing(pages, layout):
    pages += layout
    assert [file.name for file in FILES.match("s3://paged/d/*")] == ["a", "b", "c"]
    assert list(FILES.sizes("s3://paged/d")) == [("a", 1), ("b", 1), ("c", 1)]
    assert Folder("s3://paged/d").names("") == ["a", "b", "c"]


def test_an_empty_listing(pages):
    pages.append([])
    assert FILES.match("s3://paged/d/*") == []


def test_a_listing_that_breaks_off_is_an_error(pages):
    pages += [["a"], None]
    with pytest.raises(DataError, match=r"Can't list s3://paged/d/\*: .*The place is gone"):
        FILES.match("s3://paged/d/*")
