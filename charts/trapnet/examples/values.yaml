# Values that match kafka.yaml and database.yaml.
image: {repository: trapnet}
secrets: {name: trapnet}
database: {secretName: trapnet-db-app}
kafka:
  servers: trapnet-kafka-kafka-bootstrap:9093
  tls: {caSecretName: trapnet-kafka-cluster-ca-cert}
  sasl: {username: trapnet-services, secretName: trapnet-services}
