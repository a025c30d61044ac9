# For CloudNativePG 1.25 or later, which makes the secrets duly-db-app and duly-db-ca.
# Add backups: replication does not undo a mistake.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: duly-db
spec:
  instances: 3
  storage:
    size: 200Gi
  resources:
    requests: {cpu: "2", memory: 8Gi}
  bootstrap:
    initdb: {database: duly, owner: duly}
  postgresql:
    # No commit is acknowledged until a standby has it. With none, payments wait.
    synchronous: {method: any, number: 1, dataDurability: required}
    parameters:
      max_connections: "150" # each daemon opens eleven
      shared_buffers: 2GB
