"""An S3 server that belongs to the tests: moto, with dummy credentials."""

import os
import sys
import uuid
from contextlib import contextmanager
from functools import cached_property

import boto3
import pytest

from tests.support.servers import free_port, running


class ObjectStore:
    def __init__(self, port, log):
        self.log = log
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
