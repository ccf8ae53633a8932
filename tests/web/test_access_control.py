import re
import socket

import httpx
import pytest

from rasidnet.web import access_control
from tests.processes import wait_until
from tests.web.conftest import TOKEN

PATHS = ["/", "/workers", "/jobs/x", "/figures/cost.svg?job=x", "/api/jobs", "/metrics", "/openapi.json"]


@pytest.fixture
def http(serve_database):
    client = serve_database("empty.db")
    del client.headers["Authorization"]
    return client


def test_every_route_requires_the_token(http):
    for path in PATHS:
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}:
            assert http.get(path, headers=headers).status_code == 401, path
    assert http.get("/", params={"token": "wrong"}).status_code == 401
    assert not http.cookies


def test_sign_in_url_sets_an_http_only_cookie_and_drops_the_token(http):
    response = http.get("/workers", params={"token": TOKEN, "q": "a"})
    assert (response.status_code, response.headers["location"]) == (303, "/workers?q=a")
    assert "HttpOnly" in response.headers["set-cookie"] and TOKEN not in response.headers["set-cookie"]
    assert http.get("/api/jobs").json() == []
    assert http.get(f"{http.base_url}//lab.example?token={TOKEN}").headers["location"] == "/lab.example"


def test_sign_in_code_of_a_configured_token_expires(monkeypatch):
    from starlette.requests import Request

    def sign_in(access):
        query = f"token={access.sign_in_code}".encode()
        scope = {
            "type": "http",
            "path": "/",
            "query_string": query,
            "headers": [],
            "server": ("localhost", 1),
        }
        return access.sign_in(Request(scope))

    assert sign_in(access_control.AccessControl(TOKEN, []))
    monkeypatch.setattr(access_control, "SIGN_IN_CODE_LIFETIME_SECONDS", -1)
    assert not sign_in(access_control.AccessControl(TOKEN, []))
    assert sign_in(access_control.AccessControl(None, []))


def test_host_header_must_be_an_address_or_an_allowed_name(http):
    expected = {"localhost:1": 200, "[::1]:1": 200, "LAB.example": 200, "other.example": 400, "[": 400}
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert {
        host: http.get("/", headers=headers | {"Host": host}).status_code for host in expected
    } == expected


def test_responses_have_a_strict_content_security_policy(http):
    policy = http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_serve_prints_a_working_url_and_never_the_configured_token(spawn):
    server = spawn("serve", "--port", 0, env={"RASIDNET_SERVE_TOKEN": TOKEN})
    url = wait_until(
        lambda: re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.log), lambda: server.log
    )[0]
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as http:
        assert "no jobs yet" in http.get(url).text
        assert http.get(url.partition("?")[0], params={"token": TOKEN}).status_code == 200
        assert "Check `db`" in http.get(url.partition("?")[0] + "api/jobs/none").text  # not the CLI's flag
    server.process.terminate()
    server.wait()
    assert TOKEN not in server.log and "Traceback" not in server.log


def test_port_in_use_is_reported(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert (
            "Choose another --host or --port"
            in cli("serve", "--port", listener.getsockname()[1], status=2).err
        )
