"""An S3 server that belongs to the tests: moto, with dummy credentials."""

import os
import sys
import threading
import uuid
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from tests.support.servers import free_port, running


class ObjectStore:
    def __init__(self, port, log):
        self.port, self.log = port, log
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "s3cret-of-the-object-store",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "*",
        }

    @cached_property
    def client(self):
        return boto3.Session().client("s3")

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def put(self, bucket, key, content):
        self.client.put_object(Bucket=bucket, Key=key, Body=content)

    def get(self, bucket, key):
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def keys(self, bucket, prefix=""):
        listing = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [entry["Key"] for entry in listing.get("Contents", [])]

    def requests(self, text=""):
        """How many that it has served have this in their request line."""
        return sum(text in line for line in self.log.read_text().splitlines() if "HTTP/1" in line)


@contextmanager
def object_store(folder):
    """While it runs, this process and its children know of no other S3."""
    import s3fs

    port = free_port()
    server = ObjectStore(port, folder / "moto.log")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # a client keeps the endpoint it was made with
        with running(command, server.log, port=port):
            yield server
        s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def relay(server, intercept):
    """A proxy before the server, and the environment that leads a process through it.

    `intercept` sees each request first. It may hold the request up, or return an error code.
    """

    class Handler(BaseHTTPRequestHandler):
        def pass_on(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if code := intercept(self):
                status, content = 501, f"<Error><Code>{code}</Code></Error>".encode()
                headers = [("Content-Length", len(content))]
            else:
                with closing(HTTPConnection("127.0.0.1", server.port)) as upstream:
                    sent = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
                    upstream.request(self.command, self.path, body, sent)
                    reply = upstream.getresponse()
                    status, headers, content = reply.status, reply.getheaders(), reply.read()
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        protocol_version = "HTTP/1.1"  # for Expect: 100-continue
        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}"}
        finally:
            proxy.shutdown()
