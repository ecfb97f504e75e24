apiVersion: batch/v1
kind: Job
metadata:
  name: ringid-init
spec:
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: init
          image: ringid
          args: [init]
          envFrom:
            - configMapRef: {name: ringid}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/ringid, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: ringid, defaultMode: 0440}
