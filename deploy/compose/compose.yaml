# Three replicas, HAProxy and Valkey on one machine. Run ./make-secrets.sh first.
name: kiln

x-confined: &confined
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-tls: &tls ./secrets/tls:/etc/kiln/tls:ro

x-replica: &replica
  <<: *confined
  image: ${KILN_IMAGE:-kiln:0.1.0}
  # The image is one that you built, not one of that name in a public registry.
  pull_policy: never
  command:
    - --listen=0.0.0.0:7470
    - --behind-proxy
    - --health-listen=0.0.0.0:9470
    - --metrics-listen=0.0.0.0:9470
    - --jobs=${KILN_JOBS:-2}
    - --tls-cert=/etc/kiln/tls/tls.crt
    - --tls-key=/etc/kiln/tls/tls.key
    - --token-file=/run/secrets/tokens
    - --shared-cache=rediss://valkey:6379
    - --shared-cache-ca=/etc/kiln/tls/ca.crt
    - --shared-cache-password-file=/run/secrets/valkey-password
  volumes: [*tls]
  secrets: [tokens, valkey-password]
  healthcheck:
    test: [CMD, kiln, status]
    interval: 10s
  stop_grace_period: 5m
  depends_on: [valkey]

services:
  kilnd-1: *replica
  kilnd-2: *replica
  kilnd-3: *replica

  proxy:
    <<: *confined
    image: docker.io/library/haproxy:2.6
    entrypoint: [sh, /etc/haproxy/start.sh, /etc/kiln]
    command: [-f, /etc/haproxy/haproxy.cfg, -f, /etc/kiln/replicas.cfg]
    ports: ["${KILN_PUBLISH:-127.0.0.1:7443}:7443"]
    volumes:
      - *tls
      - ../haproxy:/etc/haproxy:ro
      - ./replicas.cfg:/etc/kiln/replicas.cfg:ro
    stop_grace_period: 5m
    depends_on: [kilnd-1, kilnd-2, kilnd-3]

  valkey:
    <<: *confined
    image: docker.io/valkey/valkey:9.1
    entrypoint:
      - sh
      - -c
      - exec valkey-server /etc/valkey.conf --requirepass "$$(cat /run/secrets/valkey-password)"
    volumes:
      - *tls
      - ../helm/kiln/valkey.conf:/etc/valkey.conf:ro
    secrets: [valkey-password]

secrets:
  tokens: {file: ./secrets/tokens}
  valkey-password: {file: ./secrets/valkey-password}
