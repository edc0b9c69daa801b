# Two PostgreSQL nodes, for the CloudNativePG operator, which puts the connection string in trapnet-db-app.
# This is plain PostgreSQL, on which trapnet runs as it is. For hypertables, use an image that has TimescaleDB
# and take in the commented lines.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: trapnet-db
spec:
  instances: 2
  storage: {size: 100Gi}
  postgresql:
    # Offsets move once a commit returns, so a failover must not lose one.
    synchronous: {method: any, number: 1}
    parameters: {max_wal_size: 4GB, work_mem: 32MB, random_page_cost: "1.1"}
    # shared_preload_libraries: [timescaledb]
  bootstrap:
    initdb:
      database: trapnet
      owner: trapnet
      # postInitApplicationSQL: [CREATE EXTENSION timescaledb]
