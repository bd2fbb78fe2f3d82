"""An HTTP proxy on loopback, in front of the tests' own S3 or GCS server. It counts what passes, and injects faults."""

import contextlib
import enum
import http.client
import json
import random
import socket
import struct
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_HOP_HEADERS = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


class Fault(enum.Enum):
    TOO_MANY = 429
    UNAVAILABLE = 503
    CUT_REQUEST = "the connection breaks in the request's body, and the server sees nothing"
    CUT_REPLY = "the server does the work, and the connection ends in the reply's body"
    LOST_REPLY = "the server does the work, and the connection breaks before any reply"


@dataclass
class Request:
    """`kind` is list, info, read, write, conditional, upload (any step of one in parts), copy or delete.

    `key` is the object's name, a copy's target, or a listing's prefix. The bytes are those of the bodies.
    """

    number: int
    kind: str
    method: str
    key: str
    body_start: bytes = field(repr=False)
    fault: Fault | None = None
    status: int | None = None
    bytes_up: int = 0
    bytes_down: int = 0


def seeded(seed, share):
    """Returns a rule that gives this share of the requests a fault of any sort."""

    def rule(request):
        draw = random.Random(f"{seed} {request.number}")
        return draw.choice(list(Fault)) if draw.random() < share else None

    return rule


class Proxy(ThreadingHTTPServer):
    """`rule` is called with each `Request` before the server sees it. It returns a `Fault` or None, and may block."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream)
        assert self.upstream.hostname in ("127.0.0.1", "localhost")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self._open = set()
        self.reset()

    def reset(self, rule=lambda request: None):
        """Starts the counts, and the requests' numbers, from 0."""
        self.rule, self.requests, self.connections = rule, [], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, connection, address):
        self.connections += 1
        self._open.add(connection)
        super().process_request(connection, address)

    def shutdown_request(self, connection):
        self._open.discard(connection)
        connection.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(self.server.upstream.netloc, timeout=60)
        with contextlib.closing(self.upstream), contextlib.suppress(ConnectionError):
            super().handle()

    def relay(self):
        body, unread = self._start_of_body()
        kind, key = _describe(self.command, self.path, self.headers, body)
        with self.server.lock:
            request = Request(len(self.server.requests), kind, self.command, key, body[:1024])
            self.server.requests.append(request)
        fault = request.fault = self.server.rule(request)
        body += b"" if fault is Fault.CUT_REQUEST else self.rfile.read(unread)
        request.bytes_up = len(body)
        if fault in (Fault.TOO_MANY, Fault.UNAVAILABLE):
            self._reply(request, fault.value, *_refusal(fault.value, self.path))
            return
        reply = None if fault is Fault.CUT_REQUEST else self._forward(body)
        if fault in (Fault.CUT_REQUEST, Fault.LOST_REPLY) or (fault is Fault.CUT_REPLY and not reply[2]):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # A reset.
            self.close_connection = True
        else:
            self._reply(request, *reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = relay

    def _start_of_body(self):
        """Returns it, and how many bytes the client has yet to send."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            start = self.rfile.read(min(length, 1 << 16))
            return start, length - len(start)
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks), 0

    def _forward(self, body):
        """The Host header stays the proxy's: S3 clients sign it, and the GCS emulator makes its upload URLs from it."""
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_HEADERS}
        self.upstream.request(self.command, self.path, body or None, headers)
        reply = self.upstream.getresponse()
        return reply.status, reply.getheaders(), reply.read()

    def _reply(self, request, status, headers, body):
        length = len(body)
        if self.command == "HEAD":
            length, body = next((value for name, value in headers if name.lower() == "content-length"), 0), b""
        if request.fault is Fault.CUT_REPLY:
            body, self.close_connection = body[: length // 2], True
        request.status, request.bytes_down = status, len(body)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _refusal(status, path):
    """Returns the headers and the body with which the real service refuses."""
    if "/storage/v1" in path:
        error = {"error": {"code": status, "message": http.client.responses[status]}}
        return [("Content-Type", "application/json")], json.dumps(error).encode()
    code = "SlowDown" if status == 503 else "TooManyRequests"
    error = f"<Error><Code>{code}</Code><Message>{http.client.responses[status]}</Message></Error>"
    return [("Content-Type", "application/xml")], error.encode()


def _describe(method, target, headers, body):
    """Returns a request's kind and key."""
    url = urlsplit(target)
    query = {name: values[0] for name, values in parse_qs(url.query, keep_blank_values=True).items()}
    if "/storage/v1" in url.path:
        key = unquote(url.path.rpartition("/o/")[2]) if "/o/" in url.path else query.get("name", "")
        if query.get("uploadType") in ("multipart", "resumable") and not key:
            key = json.JSONDecoder().raw_decode(body[body.index(b"{") :][:4096].decode("latin-1"))[0]["name"]
        is_download = query.get("alt") == "media"
    else:
        key, is_download = unquote("/".join(url.path.split("/")[2:])), method == "GET"
    if (method == "DELETE" and "uploadId" not in query) or "delete" in query or url.path.startswith("/batch/"):
        return "delete", key
    if "x-amz-copy-source" in headers or "/rewriteTo/" in url.path or "/copyTo/" in url.path:
        return "copy", key
    if query.keys() & {"uploads", "uploadId", "upload_id"} or query.get("uploadType") == "resumable":
        return "upload", key
    if method in ("PUT", "POST"):
        is_conditional = "ifGenerationMatch" in query or "If-Match" in headers or "If-None-Match" in headers
        return "conditional" if is_conditional else "write", key
    if "list-type" in query or (url.path.endswith("/o") and not key):
        return "list", query.get("prefix", "")
    return "read" if is_download else "info", key
