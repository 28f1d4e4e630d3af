# A master, two workers in different racks, and an edge node, on a network that reaches nothing else.
x-node: &node
  image: troika-mini-hadoop
  init: true
  stop_signal: SIGKILL
  environment: &environment
    FLAVOUR: ${FLAVOUR:-plain}
  extra_hosts:
    - master.mini.test:172.29.83.10
    - standby.mini.test:172.29.83.11
    - worker1.mini.test:172.29.83.21
    - worker2.mini.test:172.29.83.22
    - edge.mini.test:172.29.83.30
  volumes:
    - shared:/shared
    - ./build/extras:/opt/extras:ro

services:
  master:
    <<: *node
    build:
      context: .
      args:
        BASE: ${BASE:-debian:bookworm-slim}
    hostname: master.mini.test
    command: master
    networks: {mini: {ipv4_address: 172.29.83.10}}

  # The second NameNode and ResourceManager of FLAVOUR=secure. In the other flavours it ends at once.
  standby:
    <<: *node
    hostname: standby.mini.test
    command: standby
    depends_on: [master]
    networks: {mini: {ipv4_address: 172.29.83.11}}

  worker1:
    <<: *node
    hostname: worker1.mini.test
    command: worker
    depends_on: [master]
    cpus: ${WORKER_CPUS:-1}
    mem_limit: 7g
    cap_add: [NET_ADMIN]
    environment:
      <<: *environment
      LINK_MBIT: ${WORKER1_MBIT:-400}
    networks: {mini: {ipv4_address: 172.29.83.21}}

  worker2:
    <<: *node
    hostname: worker2.mini.test
    command: worker
    depends_on: [master]
    cpus: ${WORKER_CPUS:-1}
    mem_limit: 6g
    cap_add: [NET_ADMIN]
    environment:
      <<: *environment
      LINK_MBIT: ${WORKER2_MBIT:-250}
    networks: {mini: {ipv4_address: 172.29.83.22}}

  edge:
    <<: *node
    hostname: edge.mini.test
    command: edge
    depends_on: [master]
    volumes:
      - shared:/shared
      - ./build/extras:/opt/extras:ro
      - ./build/edge:/opt/checkout/lib:ro
      - ../../sim:/opt/checkout/sim:ro
      - ../../agent:/opt/checkout/agent:ro
      - ../../tuner:/opt/checkout/tuner:ro
      - ../../examples:/opt/checkout/examples:ro
    networks: {mini: {ipv4_address: 172.29.83.30}}

networks:
  mini:
    internal: true
    ipam:
      config: [{subnet: 172.29.83.0/24}]

volumes:
  shared:
