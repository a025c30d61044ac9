apiVersion: v1
kind: ConfigMap
metadata:
  name: duly
data:
  duly.toml: |
    mode = "live"
    shards = 8 # as many as the StatefulSet has replicas

    [oauth]
    issuer = "https://login.example.com"

    [console]
    url = "https://duly-admin.example.com"
    client_id = "duly-console"

    [tls]
    cert_file = "/etc/duly/tls/tls.crt"
    key_file = "/etc/duly/tls/tls.key"
---
# Each key is a setting. Fill these in from your secret store, and never commit them.
# The secret duly-tls, of type kubernetes.io/tls, is yours to make too.
apiVersion: v1
kind: Secret
metadata:
  name: duly
stringData:
  DULY_ENCRYPTION_KEYS: ""
  DULY_CARD__KEY: ""
  DULY_CONSOLE__CLIENT_SECRET: ""
