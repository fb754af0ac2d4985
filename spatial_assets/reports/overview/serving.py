"""Serve the report on loopback, made anew for each request."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from spatial_assets.layers.settings.values import parse_since
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.overview import SINCE
from spatial_assets.reports.overview.overview import Overview
from spatial_assets.reports.overview.page import page_of, publishers_page
from spatial_assets.resources.errors import ConfigError, SpatialAssetsError

HOST = "127.0.0.1"
_OWN_NAMES = (HOST, "localhost", "::1")


@contextmanager
def serving_report(project: Project, port: int) -> Iterator[str]:
    """Serve the report from a thread until the block ends, and yield its address.

    If the port is taken, any free port is used.
    """
    handler = partial(_Handler, project)
    try:
        server = ThreadingHTTPServer((HOST, port), handler)
    except OSError:
        server = ThreadingHTTPServer((HOST, 0), handler)
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    timeout = 60

    def __init__(self, project: Project, *arguments: Any) -> None:
        self._project = project
        super().__init__(*arguments)

    def do_GET(self) -> None:
        status, text = self._answer()
        content = text.encode()
        self.send_response(status)
        kind = "html" if status is HTTPStatus.OK else "plain"
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    def _answer(self) -> tuple[HTTPStatus, str]:
        try:
            # Another site's page could otherwise read this one, by pointing its own name here.
            if urlsplit(f"//{self.headers.get('Host', '')}").hostname not in _OWN_NAMES:
                return HTTPStatus.FORBIDDEN, f"The report is served only as {HOST} and localhost."
            address = urlsplit(self.path)
            if address.path != "/":
                return HTTPStatus.NOT_FOUND, "The report is at /."
            return self._page(dict(parse_qsl(address.query)))
        except ValueError as error:
            return HTTPStatus.BAD_REQUEST, f"{error}."
        except SpatialAssetsError as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, str(error)

    def _page(self, query: dict[str, str]) -> tuple[HTTPStatus, str]:
        project = self._project.current()
        overview = Overview(
            project, parse_since(query.get("since", SINCE), project.config.timezone)
        )
        if "publisher" not in query:
            return HTTPStatus.OK, page_of(overview, is_served=True)

        try:
            publisher = overview.publisher(query["publisher"])
        except ConfigError as error:
            return HTTPStatus.NOT_FOUND, str(error)
        return HTTPStatus.OK, publishers_page(overview, publisher)

    def log_message(self, *_: object) -> None:
        """Keep each request out of `dev`'s terminal."""
