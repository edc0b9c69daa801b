image:
  # Required: where you pushed the image built from infra/Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of image pull Secrets.
  pullSecrets: []

# Secrets are only ever named here. The chart makes none.
secrets:
  # Required: a Secret with `admin-key`, the first admin's key, and `dashboard-secret`, which seals sign-in
  # cookies. Make each with `openssl rand -hex 24`.
  name: ""

database:
  # Required: a Secret that holds the PostgreSQL connection string, under urlKey.
  secretName: ""
  urlKey: uri

kafka:
  # Required: HOST:PORT, separated by commas.
  servers: ""
  topicPrefix: trapnet.
  # These three apply when a topic is first made. Partitions bound the useful replicas of a stage.
  partitions: 6
  replication: 3
  retentionDays: 14
  tls:
    enabled: true
    # A Secret with ca.crt. Default: the image's own trusted authorities.
    caSecretName: ""
  sasl:
    # Empty for no SASL.
    username: ""
    mechanism: SCRAM-SHA-512
    # A Secret with `password`.
    secretName: ""

# The zone in which a new programme counts its days. Change it later with `trapnet programme`.
timeZone: UTC

# More TRAPNET_* variables for every service; see docs/settings.md.
settings: {}

# TLS at the pods themselves. Without it, traffic is plain from the ingress inwards.
tls:
  # A kubernetes.io/tls Secret with ca.crt too, valid for the Services' names.
  secretName: ""

# `env` takes Kubernetes EnvVars, such as the mail server's password for alerts by secretKeyRef.
services:
  gateway:
    replicas: 2
    env: []
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 768Mi}}
  features:
    replicas: 1
    env: []
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 768Mi}}
  classifier:
    replicas: 1
    env: []
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
  writer:
    replicas: 1
    env: []
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 768Mi}}
  query:
    replicas: 2
    env: []
    resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 2Gi}}
  wing-image:
    replicas: 1
    env: []
    resources: {requests: {cpu: 200m, memory: 512Mi}, limits: {memory: 2Gi}}
  alerts:
    replicas: 1
    env: []
    resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}
  # An open page talks to one replica. For more than one, give the ingress session affinity.
  dashboard:
    replicas: 1
    env: []
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

nodeSelector: {}
tolerations: []

ingress:
  enabled: false
  className: ""
  # Required when enabled: keys must not cross the internet in the clear. It covers both hosts.
  tlsSecretName: ""
  # The dashboard and the HTTP API. Allow bodies of 128 MiB, for wing photos, and WebSockets.
  host: ""
  annotations: {}
  # The gRPC API. Tell your controller here that the backends speak gRPC.
  grpcHost: ""
  grpcAnnotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicyPeers that may reach the API and the dashboard. Default: any pod in the cluster.
  clients:
    - namespaceSelector: {}
  # Those that may read metrics.
  monitors:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # NetworkPolicyEgressRules, for Kafka, the database, mail and webhooks. Given any, all else but DNS is closed.
  egress: []

# Scales features, classifier and writer on consumer lag. Needs KEDA.
autoscaling:
  enabled: false
  maxReplicas: 6
  # Waiting messages for each replica. A message holds up to about 400 frames.
  lagThreshold: 50

# These need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  prometheusRule: false
  # Labels by which your Prometheus selects them.
  labels: {}
