"""A publisher's web server, whose replies a test scripts."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Publisher(ThreadingHTTPServer):
    def __init__(self, host):
        super().__init__((host, 0), _Handler)
        self.origin = f"http://{host}:{self.server_port}"
        self.replies = {}
        """For each path, a function of the request's handler."""
        self.requests = []
        self.closing = threading.Event()

    def offer(self, path, content, **headers):
        """With an ETag, unless other headers are given."""
        headers = headers or {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        self.replies[path] = lambda request: request.reply(200, content, headers)
        return self.origin + path

    def redirect(self, path, target):
        self.replies[path] = lambda request: request.reply(302, b"", {"Location": target})
        return self.origin + path

    def count(self, method):
        return sum(request.command == method for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        answer = self.server.replies.get(self.path.partition("?")[0])
        with suppress(ConnectionError):
            answer(self) if answer else self.reply(404)

    do_HEAD = do_POST = do_GET

    def reply(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def publisher(host="127.0.0.1", tls=None):
    with Publisher(host) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
