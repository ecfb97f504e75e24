# Redis and three nodes, published on loopback only. scripts/cluster runs these commands without Docker.
name: ringid

x-ringid: &ringid
  build: .
  environment:
    RINGID_URL: redis://redis:6379
    RINGID_TOKENS: ${RINGID_TOKEN:?set RINGID_TOKEN to a secret, such as openssl rand -hex 24 makes}
    RINGID_CREATE: "false"  # only init makes the namespace

x-node: &node
  <<: *ringid
  command: [serve, --tcp, "0.0.0.0:7070", --http, "0.0.0.0:8080", --resp, "0.0.0.0:7379"]
  restart: unless-stopped
  depends_on:
    init:
      condition: service_completed_successfully
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz', timeout=2)"]
    interval: 5s
    timeout: 3s
    start_period: 15s

services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --appendfsync, everysec, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: [leases:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  # On an empty Redis this takes a lease and 2 s, about a minute. Later it does nothing.
  init:
    <<: *ringid
    command: [init]
    depends_on:
      redis:
        condition: service_healthy

  node1:
    <<: *node
    ports: ["127.0.0.1:7071:7070", "127.0.0.1:8081:8080", "127.0.0.1:7381:7379"]
  node2:
    <<: *node
    ports: ["127.0.0.1:7072:7070", "127.0.0.1:8082:8080", "127.0.0.1:7382:7379"]
  node3:
    <<: *node
    ports: ["127.0.0.1:7073:7070", "127.0.0.1:8083:8080", "127.0.0.1:7383:7379"]

volumes:
  leases:
