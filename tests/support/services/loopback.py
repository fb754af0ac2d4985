"""An HTTP/1.1 server that keeps connections alive, and answers through one function."""

from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

from tests.support.web import publisher


@dataclass
class Request:
    method: str
    path: str
    query: dict
    """The fields of a posted form too."""
    headers: Message
    query_string: str


@dataclass
class Reply:
    body: str | bytes
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    hangs_up_after: int | None = None
    """So many bytes of the body."""

    def __post_init__(self):
        if isinstance(self.body, str):
            self.body = self.body.encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each small reply waits 40 ms for an ACK

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        if self.server.closing.is_set():
            self.close_connection = True
            return
        path, _, query_string = self.path.partition("?")
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        query_string = "&".join(filter(None, [query_string, form]))
        query = dict(parse_qsl(query_string, keep_blank_values=True))
        request = Request(self.command, unquote(path), query, self.headers, query_string)
        try:
            reply = self.server.answer(request)
        except Exception as crash:
            self.server.crashes.append(crash)
            raise
        self.send_response(reply.status)
        described = {"Content-Type": reply.content_type, "Content-Length": len(reply.body)}
        for name, value in (reply.headers | described).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: reply.hangs_up_after])
        if reply.hangs_up_after is not None:
            self.close_connection = True

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, host="127.0.0.1"):
    """The origin at which `answer` turns each Request into a Reply."""
    with publisher(host) as server:
        server.answer, server.crashes, server.RequestHandlerClass = answer, [], _Handler
        yield server.origin
    # Otherwise a fault of the server's own would pass for the failure that a test expects.
    if server.crashes:
        raise server.crashes[0]
