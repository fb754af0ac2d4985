"""Redis over TLS, as Celery's broker and as its store of results."""

import pytest
from celery import Celery
from kombu.exceptions import OperationalError
from redis import ConnectionError as RedisConnectionError
from werkzeug.serving import make_ssl_devcert

from spatial_assets import ProjectConfig
from tests.support.servers import free_port, program, running


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    """Its port and its certificate, which is for localhost."""
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    certificate, key = make_ssl_devcert(str(folder / "tls"), host="localhost")
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--save", ""]
    command += ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with running([*command, "--tls-auth-clients", "no"], folder / "log", port=port, cwd=folder):
        yield port, certificate


def uses(address):
    """The two ways in which the workers and the executor use `broker`."""
    settings = {"broker": address, "layers": {"wards": {"source": "s3://bucket/a.zip"}}}
    url = ProjectConfig.model_validate(settings).broker
    app = Celery(broker=url, backend=url, set_as_current=False)

    def broker():
        with app.connection() as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()

    return broker, lambda: app.backend.client.ping()


def test_bare_address_works_with_a_certificate_that_the_system_trusts(redis, monkeypatch):
    port, certificate = redis
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    assert all(use() for use in uses(f"rediss://localhost:{port}/0"))


@pytest.mark.parametrize("query", ["ssl_ca_certs={}", "ssl_cert_reqs=none"])
def test_address_may_name_an_authority_or_turn_the_check_off(redis, query):
    port, certificate = redis
    assert all(use() for use in uses(f"rediss://localhost:{port}/0?{query.format(certificate)}"))


@pytest.mark.parametrize("address", ["localhost:{}/0", "127.0.0.1:{}/0?ssl_ca_certs={}"])
def test_certificate_that_is_untrusted_or_for_another_host_is_refused(redis, address):
    for use in uses("rediss://" + address.format(*redis)):
        with pytest.raises((OperationalError, RedisConnectionError), match="certificate verify"):
            use()
