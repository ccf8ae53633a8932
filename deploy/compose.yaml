# Put POSTGRES_PASSWORD, POSTGRES_SUPERUSER_PASSWORD, REDIS_PASSWORD and RASIDNET_SERVE_TOKEN in deploy/.env
# (letters and digits, because they go into URLs), then:
#   docker compose -f deploy/compose.yaml up --detach --scale worker=2
# The ports listen on loopback unless BIND_ADDRESS is set.
name: rasidnet

x-rasidnet: &rasidnet
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-urls: &urls
  RASIDNET_DATABASE_URL: postgresql://rasidnet:${POSTGRES_PASSWORD}@postgres/rasidnet
  RASIDNET_BROKER_URL: redis://:${REDIS_PASSWORD}@redis/0

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_SUPERUSER_PASSWORD:?choose a password for the superuser of PostgreSQL}
      RASIDNET_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the PostgreSQL role rasidnet}
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    ports: ["${BIND_ADDRESS:-127.0.0.1}:5432:5432"]
    volumes:
      - jobs:/var/lib/postgresql
      - ./create-role.sql:/docker-entrypoint-initdb.d/create-role.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rasidnet]
      interval: 5s
      retries: 12

  redis:
    image: redis:8
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose a password for Redis}
    # The password goes in on standard input, so that `ps` does not show it. Persistence is off.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$REDISCLI_AUTH
        save ""
        END
    ports: ["${BIND_ADDRESS:-127.0.0.1}:6379:6379"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  worker:
    <<: *rasidnet
    command: [worker, --concurrency, "${SLOTS:-2}"]
    environment: *urls
    stop_grace_period: 15s
    healthcheck:
      test: [CMD-SHELL, 'rasidnet workers | grep -q "^$$(hostname)-.* live$$"']
      interval: 30s
      start_period: 30s

  dashboard:
    <<: *rasidnet
    command: [serve, --host, 0.0.0.0, --port, "8430"]
    environment:
      <<: *urls
      RASIDNET_SERVE_TOKEN: ${RASIDNET_SERVE_TOKEN:?choose a token for the dashboard}
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8430:8430"]

volumes:
  jobs:
