# The streaming platform on one machine. `make .env` writes the secrets that it needs; see docs/deploying.md.
name: trapnet

x-environment: &environment
  TRAPNET_HOST: 0.0.0.0
  TRAPNET_DATABASE_URL: ${TRAPNET_DATABASE_URL:-postgresql://trapnet:${POSTGRES_PASSWORD:?run make .env}@timescale/trapnet}
  TRAPNET_KAFKA_SERVERS: ${TRAPNET_KAFKA_SERVERS:-kafka:9092}
  TRAPNET_TOPIC_PREFIX: ${TRAPNET_TOPIC_PREFIX:-trapnet.}
  TRAPNET_WAVEFORM_RETENTION_DAYS: ${TRAPNET_WAVEFORM_RETENTION_DAYS:-}

x-container: &container
  image: trapnet:0.1.0
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *container
  environment: *environment
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7409/readyz')"]
    interval: 10s
    start_period: 60s

services:
  setup:
    <<: *container
    build: {context: ., dockerfile: infra/Dockerfile}
    pull_policy: build
    command: [setup]
    environment:
      <<: *environment
      TRAPNET_ADMIN_KEY: ${TRAPNET_ADMIN_KEY:?run make .env}
      TRAPNET_TIME_ZONE: ${TRAPNET_TIME_ZONE:-UTC}
    depends_on:
      kafka: {condition: service_healthy}
      timescale: {condition: service_healthy}

  gateway:
    <<: *service
    command: [serve, gateway]
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:7401:7401"]

  features:
    <<: *service
    command: [serve, features]

  classifier:
    <<: *service
    command: [serve, classifier]

  writer:
    <<: *service
    command: [serve, writer]

  query:
    <<: *service
    command: [serve, query]
    ports: ["127.0.0.1:7410:7400"]

  wing-image:
    <<: *service
    command: [serve, wing-image]
    ports: ["127.0.0.1:7420:7400", "127.0.0.1:7421:7401"]

  alerts:
    <<: *service
    command: [serve, alerts]
    env_file: [{path: alerts.env, required: false}]

  dashboard:
    <<: *service
    command: [serve, dashboard]
    ports: ["127.0.0.1:7402:7401"]
    environment:
      TRAPNET_HOST: 0.0.0.0
      TRAPNET_SERVER: grpc://query:7400
      TRAPNET_WING_IMAGE: grpc://wing-image:7400
      TRAPNET_DASHBOARD_SECRET: ${TRAPNET_DASHBOARD_SECRET:?run make .env}

  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With no second replica, only the disk keeps an acknowledged frame through a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      # The system then sizes them. Kafka's own 100 kB would take a batch in twenty pieces.
      KAFKA_SOCKET_RECEIVE_BUFFER_BYTES: -1
      KAFKA_SOCKET_SEND_BUFFER_BYTES: -1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 60s

  timescale:
    image: timescale/timescaledb:2.19.3-pg17
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: trapnet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
      TIMESCALEDB_TELEMETRY: "off"
    volumes: ["timescale:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, trapnet]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./infra/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./infra/grafana/datasource.yml:/etc/grafana/provisioning/datasources/trapnet.yml:ro
      - ./infra/grafana/provider.yml:/etc/grafana/provisioning/dashboards/trapnet.yml:ro
      - ./infra/grafana/operations.json:/etc/grafana/dashboards/operations.json:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s

volumes:
  kafka:
  timescale:
  prometheus:
  grafana:
