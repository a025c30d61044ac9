# Run it before each new version: kubectl create -f migrate.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: duly-migrate-
spec:
  backoffLimit: 6
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {app.kubernetes.io/name: duly, app.kubernetes.io/component: migration}
    spec:
      restartPolicy: Never
      enableServiceLinks: false # or a service named duly would add DULY_ variables, which are refused
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: settings, configMap: {name: duly}}
        - {name: credentials, secret: {secretName: duly, defaultMode: 0440}}
        - {name: tls, secret: {secretName: duly-tls, defaultMode: 0440}}
        - name: database-ca
          secret: {secretName: duly-db-ca, items: [{key: ca.crt, path: ca.crt}]}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
      containers:
        - name: duly
          image: duly:0.1.0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/duly/settings}
            - {name: credentials, mountPath: /etc/duly/credentials}
            - {name: tls, mountPath: /etc/duly/tls}
            - {name: database-ca, mountPath: /etc/duly/database}
            - {name: tmp, mountPath: /tmp}
          env:
            - {name: DULY_CONFIG, value: /etc/duly/settings/duly.toml}
            - {name: CREDENTIALS_DIRECTORY, value: /etc/duly/credentials}
            - {name: PGSSLMODE, value: verify-full}
            - {name: PGSSLROOTCERT, value: /etc/duly/database/ca.crt}
            - name: DULY_DATABASE_URL
              valueFrom: {secretKeyRef: {name: duly-db-app, key: uri}}
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
