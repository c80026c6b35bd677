# Three nodes behind HAProxy, on localhost:8080.
#
#   export LAPSE_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docs/deploy/compose.yaml up
name: lapse

x-locked-down: &locked-down
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *locked-down
  build: ../..
  # Lapse sizes itself to these two.
  mem_limit: 512m
  cpus: 1
  environment:
    LAPSE_TOKEN: ${LAPSE_TOKEN:?set it to a long random string}
    LAPSE_DATA_DIR: /data

services:
  # HAProxy looks a node up only once, so each has a fixed address.
  node1:
    <<: *node
    volumes: ["node1:/data"]
    networks: {default: {ipv4_address: 172.29.80.11}}
  node2:
    <<: *node
    volumes: ["node2:/data"]
    networks: {default: {ipv4_address: 172.29.80.12}}
  node3:
    <<: *node
    volumes: ["node3:/data"]
    networks: {default: {ipv4_address: 172.29.80.13}}

  proxy:
    <<: *locked-down
    image: haproxy:lts-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    environment:
      NODE1: 172.29.80.11:8080
      NODE2: 172.29.80.12:8080
      NODE3: 172.29.80.13:8080
    depends_on:
      node1: {condition: service_healthy}
      node2: {condition: service_healthy}
      node3: {condition: service_healthy}

networks:
  default:
    ipam:
      # The proxy's address comes from ip_range, so it cannot take that of a stopped node.
      config: [{subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25}]

volumes:
  node1:
  node2:
  node3:
