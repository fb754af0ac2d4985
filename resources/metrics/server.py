"""Serve a collector over HTTP."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app, start_http_server
from prometheus_client.registry import Collector

from spatial_assets.resources.errors import ServiceError, SpatialAssetsError


@contextmanager
def serving(collector: Collector, host: str, port: int) -> Iterator[str]:
    """Serve the metrics from a thread of their own until the block ends, and yield their URL."""
    registry = CollectorRegistry()
    metrics = make_wsgi_app(registry)

    def application(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            return list(metrics(environ, respond))
        except SpatialAssetsError as error:
            # Send no metrics at all, so that `up` falls to 0. Zeros would look like good health.
            respond("503 Service Unavailable", [("Content-Type", "text/plain; charset=utf-8")])
            return [f"{error}\n".encode()]

    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "that is not a host's name"
        raise ServiceError(f"Metrics cannot be served on {host}, port {port}: {reason}.") from None
    server.set_app(application)

    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
