import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from rasidnet import Client
from rasidnet.web.access_control import AccessControl
from rasidnet.web.app import create_app

TOKEN = "a-token-for-tests"


@pytest.fixture
def serve_database():
    """`serve_database(url)` starts a server in a thread, and returns an HTTP client that has its token."""
    with ExitStack() as stack:

        def start_server(db_url):
            app = create_app(stack.enter_context(Client(db_url)), AccessControl(TOKEN, ["lab.example"]))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url, headers = (
                f"http://127.0.0.1:{listener.getsockname()[1]}",
                {"Authorization": f"Bearer {TOKEN}"},
            )
            return stack.enter_context(
                httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False)
            )

        yield start_server
