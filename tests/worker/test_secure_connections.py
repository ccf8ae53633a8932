"""Passwords and TLS, on both connections."""

import shutil
import subprocess
from urllib.parse import quote

import pytest

from deploy.servers import Postgres, Redis, find_free_port
from rasidnet import Client, InputError

SPECIAL_CHARACTER_PASSWORD = "p@ss/w?rd#%:x"


def create_certificate(directory, owner=None):
    crt, key = directory / "server.crt", directory / "server.key"
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", crt, "-keyout", key], check=True, capture_output=True)
    if owner:
        shutil.chown(key, owner)
    return crt, key


def test_job_completes_over_tls(make_cluster, own_server):
    port = find_free_port()

    def build_redis_options(directory):
        crt, key = create_certificate(directory)
        tls = f"--tls-port {port} --tls-cert-file {crt} --tls-key-file {key} --tls-auth-clients no"
        return [*tls.split(), "--user", "lab", "on", f">{SPECIAL_CHARACTER_PASSWORD}", "~*", "&*", "+@all"]

    def build_postgres_options(directory):
        crt, key = create_certificate(directory, Postgres.user)
        return ["-l", f"--ssl_cert_file={crt}", f"--ssl_key_file={key}"]

    redis, postgres = own_server(Redis, build_redis_options), own_server(Postgres, build_postgres_options)
    db_url = f"{postgres.url()}?sslmode=verify-full&sslrootcert={postgres.directory}/server.crt"
    broker_url = f"rediss://lab:{quote(SPECIAL_CHARACTER_PASSWORD, safe='')}@127.0.0.1:{port}/2"
    with pytest.raises(InputError, match="not trusted"), Client(db_url, broker_url) as client:
        client.submit("parity-4")

    cluster = make_cluster(db_url, f"{broker_url}?ssl_ca_certs={redis.directory}/server.crt")
    assert cluster.client.jobs() == []
    worker = cluster.start_worker()
    cluster.assert_job_completes(cluster.submit_job(seeds=5))
    assert "rd#" not in worker.log
    assert "rd%23" not in worker.log


@pytest.mark.parametrize("command", [["submit", "gabor"], ["worker"]])
def test_wrong_password_is_reported_and_redacted(spawn, postgres, redis, command):
    db_url = postgres.new_database()
    refused = spawn(*command, "--db", db_url, "--broker", redis.url.replace(redis.password, "wr0ng"))
    denied = spawn(*command, "--db", db_url.replace(postgres.password, "wr0ng"), "--broker", redis.url)
    assert (refused.wait(), denied.wait()) == (2, 1)
    assert "Correct the password" in refused.log
    assert "password authentication failed" in denied.log
    assert "wr0ng" not in refused.log + denied.log
    with Client(db_url) as client:
        assert client.jobs() == []
