apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringid
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: ringid}
  template:
    metadata:
      labels: {app: ringid}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the Service would add variables that begin with RINGID_
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: ringid}
      containers:
        - name: ringid
          image: ringid
          args:
            - serve
            - --tcp=0.0.0.0:7070
            - --resp=0.0.0.0:7379
            - --http=0.0.0.0:8080
            - --tokens-file=/run/secrets/ringid/tokens
          envFrom:
            - configMapRef: {name: ringid}
          ports:
            - {name: tcp, containerPort: 7070}
            - {name: resp, containerPort: 7379}
            - {name: http, containerPort: 8080}
          # With --tls-cert, add `scheme: HTTPS` to each probe.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          # Never /readyz: during an outage of the store, a restarted server could get no lease.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          # The request is about twice what docs/design/benchmarks.md measures with 10,000 connections, and
          # the limit adds every listener's buffers. TLS needs more. A server uses at most one core.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/ringid, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: ringid, defaultMode: 0440}
