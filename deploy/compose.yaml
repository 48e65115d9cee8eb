# nginx, two nodes and Valkey, at https://localhost:8443. It needs cert.pem, key.pem and htpasswd
# in deploy/secrets; docs/operations.md shows how to make them.

name: runwire

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - ./compose.toml:/etc/runwire/runwire.toml:ro
  depends_on:
    valkey:
      condition: service_healthy
  # Longer than `server.drain`. The default of 10 s would kill runs that are about to finish.
  stop_grace_period: 40s
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  ulimits:
    nofile: 65536

# The addresses are fixed because nginx looks names up only once, and the nodes trust nginx by its.
services:
  nginx:
    image: nginx:1.26-alpine
    command:
      - sh
      - -c
      - >-
        sed 's/server 127.0.0.1:8000 \(.*\)/server 172.29.84.11:8000 \1 server 172.29.84.12:8000 \1/'
        /shipped/nginx.conf > /etc/nginx/nginx.conf && exec nginx -g 'daemon off;'
    ports:
      - 127.0.0.1:8443:443
    volumes:
      - ./nginx.conf:/shipped/nginx.conf:ro
      - ./secrets:/etc/runwire:ro
    networks:
      front:
        ipv4_address: 172.29.84.10
    depends_on:
      node1:
        condition: service_healthy
      node2:
        condition: service_healthy
    restart: unless-stopped

  node1:
    <<: *node
    networks:
      front:
        ipv4_address: 172.29.84.11
      store:

  node2:
    <<: *node
    networks:
      front:
        ipv4_address: 172.29.84.12
      store:

  valkey:
    image: valkey/valkey:8.1-alpine
    command: valkey-server --appendonly yes --maxmemory 1gb --maxmemory-policy noeviction
    volumes:
      - runs:/data
    networks: [store]
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
    restart: unless-stopped

networks:
  front:
    ipam:
      config:
        - subnet: 172.29.84.0/24
  store:
    internal: true

volumes:
  runs:
