# Two replicas that share the work. Build the image from the Dockerfile, name it below, and make the secret:
#
#   kubectl create secret generic loader --from-literal=DATABASE_URL=... --from-literal=LOADER_TOKEN=...
#   kubectl apply -f loader.yaml
#
# The config is read at the start: after a change, kubectl rollout restart statefulset/loader.
apiVersion: v1
kind: ConfigMap
metadata:
  name: loader
data:
  loader.yaml: |
    listen: 0.0.0.0:8080
    token: ${LOADER_TOKEN}
    journal: /var/lib/loader/journal.jsonl
    keep_runs: 400d
    tables:
      - name: public.orders
        source: s3://lake/orders/dt={date}/*.parquet
---
apiVersion: v1
kind: Service
metadata:
  name: loader
spec:
  selector:
    app.kubernetes.io/name: warehouse-loader
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# A StatefulSet, so that a journal written while the database is down outlives its pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: loader
spec:
  serviceName: loader
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: warehouse-loader
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warehouse-loader
    spec:
      terminationGracePeriodSeconds: 45 # longer than the config's grace
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: loader
          image: warehouse-loader:latest
          args: [serve, --config, /etc/loader/loader.yaml]
          envFrom:
            - secretRef:
                name: loader
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/loader, readOnly: true}
            - {name: state, mountPath: /var/lib/loader}
            - {name: spill, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: loader
        - name: spill
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
