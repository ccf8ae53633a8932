"""Celery messages on Redis. A message contains only a job ID, so a lost or duplicated one is harmless."""

import contextlib
import functools
import json
import secrets
import socket
import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import celery
import kombu
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from rasidnet.cluster.broker_url import BrokerUrl, parse_broker_url
from rasidnet.errors import InputError, RasidnetError, Unavailable

TASK_NAME = "rasidnet.work"
TIMEOUT_SECONDS = 3.0
SOCKET_OPTIONS = {
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    # Without keepalive, a worker's blocking read would outlast a network partition by hours.
    "socket_keepalive": True,
    "socket_keepalive_options": {
        getattr(socket, name): value
        for name, value in {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}.items()
        if hasattr(socket, name)
    },
}
# Workers and submitters register their database under this key, so that a mismatch can be detected.
PRESENCE_KEY = "rasidnet.presence"
PRESENCE_TTL_SECONDS = 600


class IsolatedCeleryApp(celery.Celery):  # type: ignore[misc]
    """A Celery app that ignores the CELERY_* environment variables, which may belong to another program."""

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return self._connection(self.conf["broker_url"], **options)

    connection_for_write = connection_for_read

    def _get_backend(self) -> Any:
        from celery.backends.base import DisabledBackend

        return DisabledBackend(self)


def create_celery_app(address: BrokerUrl) -> IsolatedCeleryApp:
    """Return an app that publishes to `address` without retries and stores no task results."""
    app = IsolatedCeleryApp(
        "rasidnet", set_as_current=False, fixups=[], loader="celery.loaders.app:AppLoader"
    )
    app.conf.update(
        broker_url=address.url_with_password,
        broker_use_ssl=address.tls,
        broker_transport_options=SOCKET_OPTIONS | {"max_retries": 0},
        task_publish_retry=False,
        task_ignore_result=True,
        accept_content=["json"],
    )
    return app


def _find_root_cause(error: BaseException) -> BaseException:
    """Return the innermost Redis or socket error in the chain of `error`, or the first denied command."""
    while not isinstance(error, redis.exceptions.NoPermissionError) and isinstance(
        cause := error.__cause__ or error.__context__, redis.RedisError | OSError
    ):
        error = cause
    return error


class Broker:
    """A Redis connection. Methods raise `InputError` for a wrong URL and `Unavailable` for an outage."""

    def __init__(self, url: str) -> None:
        self.address = address = parse_broker_url(url)
        tls = {"ssl": True, **address.tls} if address.tls else {}
        retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))  # replaces a stale connection
        options: dict[str, Any] = {"username": address.username, "retry": retry, **SOCKET_OPTIONS, **tls}
        self._redis: Any = redis.Redis(
            address.host, address.port, address.database_index, address.password, **options
        )

    @functools.cached_property
    def _app(self) -> IsolatedCeleryApp:
        return create_celery_app(self.address)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, kombu.exceptions.OperationalError, OSError) as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: Exception) -> RasidnetError:
        subject, cause = f"The broker {self.address}", _find_root_cause(error)
        if isinstance(error, redis.AuthenticationError):
            return InputError(f"{subject} did not accept the login. Correct the password in its URL.")
        if isinstance(cause, ssl.SSLCertVerificationError | FileNotFoundError):
            return InputError(
                f"{subject} is not trusted ({cause}). Check the URL's host and ssl_ca_certs=FILE."
            )
        if isinstance(cause, socket.gaierror) and cause.errno == socket.EAI_NONAME:
            return InputError(f"{subject} is on a host that does not exist. Correct its URL.")
        if isinstance(cause, redis.exceptions.NoPermissionError):
            return InputError(
                f"{subject} denied a command: {str(cause).rstrip('.')}. "
                "Give its user the ACL rules `+@all -@dangerous ~rasidnet.* ~_kombu.* ~unacked*`."
            )
        if "DB index is out of range" in str(cause):
            return InputError(f"{subject} has no database {self.address.database_index}. Correct its URL.")
        if (
            isinstance(cause, redis.exceptions.ClusterError | redis.exceptions.AskError)
            or "cluster" in str(cause).lower().split()
        ):
            return InputError(
                f"{subject} is a Redis Cluster, which Celery cannot use. Use a standalone Redis."
            )
        return Unavailable(
            f"{subject} cannot be used: {str(cause).rstrip('.')}. Check the URL and the server."
        )

    def ping(self) -> None:
        """Raise unless the server answers and accepts the login."""
        with self._translate_errors():
            self._redis.ping()

    def publish_job(self, queue: str, job_id: str, count: int = 1) -> None:
        """Append `count` messages for `job_id` to `queue`."""
        with self._translate_errors():
            for _ in range(count):
                self._app.send_task(
                    TASK_NAME, [job_id], queue=queue, headers={"job": job_id}, ignore_result=True
                )

    def check_round_trip(self) -> None:
        """Publish a message to a temporary queue and consume it, with the commands that a worker uses."""
        queue = f"rasidnet.check.{secrets.token_hex(6)}"
        with self._translate_errors():
            with contextlib.suppress(redis.exceptions.NoPermissionError):  # workers do not need INFO
                if self._redis.info("cluster").get("cluster_enabled"):
                    raise redis.ResponseError("it runs in cluster mode")
            # Unlike a publication, these are no transaction, so their errors name the cause.
            self.register_presence("check", "", "")
            self.list_registered_databases("worker", 0)
            try:
                self.publish_job(queue, "check", 2)
                self.remove_messages(queue, self.list_pending_messages(queue)["check"][:1])
                with self._app.connection_for_read() as connection:
                    consumer_queue = self._app.amqp.queues[queue]
                    with connection.Consumer(consumer_queue, on_message=lambda message: message.ack()):
                        connection.drain_events(timeout=TIMEOUT_SECONDS)
                    connection.default_channel.qos.restore_visible(num=0, interval=1)
            finally:
                with contextlib.suppress(redis.RedisError):
                    self._redis.delete(queue, f"_kombu.binding.{queue}")

    def list_pending_messages(self, queue: str) -> dict[str, list[bytes]]:
        """Return the unconsumed messages in `queue` by job ID, newest first."""
        messages_by_job = defaultdict(list)
        with self._translate_errors():
            for message in self._redis.lrange(queue, 0, -1):
                messages_by_job[json.loads(message)["headers"].get("job")].append(message)
        return messages_by_job

    def remove_messages(self, queue: str, messages: list[bytes]) -> None:
        with self._translate_errors(), self._redis.pipeline(transaction=False) as pipeline:
            for message in messages:
                pipeline.lrem(queue, 1, message)
            pipeline.execute()

    def register_presence(self, role: str, identity: str, database: str) -> None:
        """Record that a process in `role` uses the database with ID `identity` and name `database`."""
        with self._translate_errors():
            now = self._redis.time()[0]
            self._redis.zadd(PRESENCE_KEY, {json.dumps([role, identity, database]): now})
            self._redis.zremrangebyscore(PRESENCE_KEY, "-inf", now - PRESENCE_TTL_SECONDS)

    def list_registered_databases(self, role: str, seconds: float) -> dict[str, str]:
        """Return the database names, by ID, registered for `role` in the last `seconds`."""
        with self._translate_errors():
            entries = self._redis.zrangebyscore(PRESENCE_KEY, self._redis.time()[0] - seconds, "+inf")
        return {
            identity: database
            for entry_role, identity, database in map(json.loads, entries)
            if entry_role == role
        }

    def close(self) -> None:
        self._redis.close()
