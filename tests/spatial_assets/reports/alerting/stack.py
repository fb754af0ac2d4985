"""The exporter, Prometheus and Alertmanager on the files that `alerts` writes, and a webhook."""

import json
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
import yaml

from tests.support.servers import free_port, program, running, wait_for
from tests.support.site import PROGRAM

RUNBOOK = "https://wiki.example.org/runbook"
TOKEN = "t0ken-of-the-tests"


@contextmanager
def webhook():
    """Yields its URL, and the notifications that came with the right token."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["Authorization"] == f"Bearer {TOKEN}":
                received.append(body | {"path": self.path})
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


class Stack(ExitStack):
    """Only the intervals differ from what is shipped."""

    def __init__(self, site):
        super().__init__()
        self.site, self.folder = site, site.root.parent / "monitoring"
        self.ports = {name: free_port() for name in ("exporter", "prometheus", "alertmanager")}
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}

    def __enter__(self):
        hook, self.received = self.enter_context(webhook())
        token = self.site.root.parent / "token"
        token.write_text(TOKEN)
        options = self.urls | {"webhook": hook, "runbook": RUNBOOK, "token-file": token}
        self.site.cli("alerts", self.folder, *(f"--{k}={v}" for k, v in options.items()))
        scraping = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
        self._hurry("prometheus.yml", "global", scraping)
        self._hurry("alertmanager.yml", "route", {"group_wait": "1s", "group_interval": "1s"})
        return self

    def _hurry(self, name, section, intervals):
        document = yaml.safe_load((self.folder / name).read_text())
        document[section] |= intervals
        (self.folder / name).write_text(yaml.safe_dump(document))

    def _running(self, name, *arguments):
        return running(arguments, self.folder / f"{name}.log", port=self.ports[name])

    def _start(self, name, executable, *arguments):
        common = (
            f"--config.file={self.folder / name}.yml",
            f"--web.listen-address=127.0.0.1:{self.ports[name]}",
        )
        self.enter_context(self._running(name, program(executable), *common, *arguments))
        wait_for(lambda: requests.get(f"{self.urls[name]}/-/ready", timeout=30).ok, name)

    def start_alertmanager(self):
        storage = f"--storage.path={self.folder / 'silences'}"
        self._start("alertmanager", "prometheus-alertmanager", storage, "--cluster.listen-address=")

    def start_all(self):
        words = ("-c", self.site.config, "metrics", "--port", self.ports["exporter"])
        self.enter_context(self._running("exporter", PROGRAM, *words))
        self.start_alertmanager()
        storage = f"--storage.tsdb.path={self.folder / 'series'}"
        self._start("prometheus", "prometheus", storage, "--rules.alert.resend-delay=1s")

    def query(self, promql):
        url = f"{self.urls['prometheus']}/api/v1/query"
        answer = requests.get(url, {"query": promql}, timeout=60).json()
        assert answer["status"] == "success", (promql, answer)
        return answer["data"]["result"]

    def sent(self, path, **group):
        return [
            notice
            for notice in self.received
            if notice["path"] == path and group.items() <= notice["groupLabels"].items()
        ]

    def notified(self, path, status="firing", **group):
        return wait_for(
            lambda: next((n for n in self.sent(path, **group) if n["status"] == status), None),
            lambda: f"a {status} notice at {path} for {group}, among {self.received}",
        )
