# docker compose up --wait     one server on one etcd
# export KUBECONFIG=$PWD/.kube/config
#
# docs/operations.md has the rest, with the profile of two servers on three etcd members.
name: apiserver

x-etcd: &etcd
  image: gcr.io/etcd-development/etcd:v3.5.21
  restart: unless-stopped
  healthcheck:
    test: [CMD, etcdctl, "--endpoints=http://127.0.0.1:2379", endpoint, health]
    interval: 2s
    timeout: 6s
    retries: 15

x-server: &server
  build: .
  restart: unless-stopped
  # The kubeconfig has mode 0600, so on Linux it must be written under your own id.
  user: ${APISERVER_USER:-1000:1000}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["./.kube:/kube"]

x-server-health: &server-health
  interval: 2s
  timeout: 6s
  retries: 15

# Takes an address and the authority's certificate. The image has no curl.
x-is-ready: &is-ready |
  import http.client, ssl, sys
  server = http.client.HTTPSConnection(sys.argv[1], context=ssl.create_default_context(cafile=sys.argv[2]))
  server.request("GET", "/readyz")
  sys.exit(server.getresponse().status != 200)

services:
  etcd:
    <<: *etcd
    command:
      - etcd
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
    volumes: ["etcd:/var/lib/etcd"]

  # A server has the same port inside and outside, so that the kubeconfig it writes works on the host.
  apiserver:
    <<: *server
    command:
      - serve
      - --host=0.0.0.0
      - --port=6443
      - --tls-san=apiserver
      - --etcd=http://etcd:2379
      - --cert-dir=/kube/certs
      - --kubeconfig=/kube/config
    ports: ["127.0.0.1:6443:6443"]
    healthcheck:
      <<: *server-health
      test: [CMD, python, -c, *is-ready, "127.0.0.1:6443", /kube/certs/ca.crt]
    depends_on:
      etcd: {condition: service_healthy}

  etcd-1:
    <<: *etcd
    profiles: [cluster]
    command:
      - etcd
      - --name=etcd-1
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd-1:2379
      - --listen-peer-urls=http://0.0.0.0:2380
      - --initial-advertise-peer-urls=http://etcd-1:2380
      - &members --initial-cluster=etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
    volumes: ["etcd-1:/var/lib/etcd"]

  etcd-2:
    <<: *etcd
    profiles: [cluster]
    command:
      - etcd
      - --name=etcd-2
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd-2:2379
      - --listen-peer-urls=http://0.0.0.0:2380
      - --initial-advertise-peer-urls=http://etcd-2:2380
      - *members
    volumes: ["etcd-2:/var/lib/etcd"]

  etcd-3:
    <<: *etcd
    profiles: [cluster]
    command:
      - etcd
      - --name=etcd-3
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd-3:2379
      - --listen-peer-urls=http://0.0.0.0:2380
      - --initial-advertise-peer-urls=http://etcd-3:2380
      - *members
    volumes: ["etcd-3:/var/lib/etcd"]

  # The two share a certificate folder, so each accepts the other's tokens.
  apiserver-1:
    <<: *server
    profiles: [cluster]
    command:
      - serve
      - --host=0.0.0.0
      - --port=6444
      - --tls-san=apiserver-1
      - --etcd=http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
      - --cert-dir=/kube/cluster-certs
      - --kubeconfig=/kube/config-1
    ports: ["127.0.0.1:6444:6444"]
    healthcheck:
      <<: *server-health
      test: [CMD, python, -c, *is-ready, "127.0.0.1:6444", /kube/cluster-certs/ca.crt]
    depends_on: &all-members
      etcd-1: {condition: service_healthy}
      etcd-2: {condition: service_healthy}
      etcd-3: {condition: service_healthy}

  apiserver-2:
    <<: *server
    profiles: [cluster]
    command:
      - serve
      - --host=0.0.0.0
      - --port=6445
      - --tls-san=apiserver-2
      - --etcd=http://etcd-2:2379,http://etcd-3:2379,http://etcd-1:2379
      - --cert-dir=/kube/cluster-certs
      - --kubeconfig=/kube/config-2
    ports: ["127.0.0.1:6445:6445"]
    healthcheck:
      <<: *server-health
      test: [CMD, python, -c, *is-ready, "127.0.0.1:6445", /kube/cluster-certs/ca.crt]
    depends_on: *all-members

volumes:
  etcd:
  etcd-1:
  etcd-2:
  etcd-3:
