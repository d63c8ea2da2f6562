# Two nodes in front of one ClickHouse. This file has not been run: see docs/clickhouse.md.
#
#   export BACKTRAIL_TOKEN=$(openssl rand -hex 32) CLICKHOUSE_PASSWORD=$(openssl rand -hex 32)
#   docker compose -f examples/clickhouse/compose.yml up
name: backtrail

x-node: &node
  build:
    context: ../..
    dockerfile: examples/clickhouse/Dockerfile
  environment:
    BACKTRAIL_CLICKHOUSE: http://backtrail:${CLICKHOUSE_PASSWORD:?}@clickhouse:8123/backtrail
    BACKTRAIL_TOKEN: ${BACKTRAIL_TOKEN:?}
  depends_on:
    clickhouse:
      condition: service_healthy
  restart: unless-stopped

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.9
    environment:
      CLICKHOUSE_USER: backtrail
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?}
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      test: ["CMD", "wget", "--quiet", "--spider", "http://127.0.0.1:8123/ping"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  first:
    <<: *node
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]

  second:
    <<: *node
    ports: ["127.0.0.1:4328:4318", "127.0.0.1:4327:4317"]

volumes:
  clickhouse:
