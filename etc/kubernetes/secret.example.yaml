# The secret's shape: each key is a setting. Have your secret store make it.
# It is apart from the other manifests so that applying them can never overwrite your keys.
apiVersion: v1
kind: Secret
metadata:
  name: duly-example # the pods read the one named duly
stringData:
  ENCRYPTION_KEYS: ""
  CARD__KEY: ""
  MAIL__PASSWORD: ""
  CONSOLE__CLIENT_SECRET: ""
