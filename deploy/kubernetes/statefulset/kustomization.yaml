# The base, with a fixed name and a fixed worker ID for each pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: Deployment}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: StatefulSet}
      - {op: remove, path: /spec/strategy}
      - {op: add, path: /spec/serviceName, value: ringid}
      - {op: add, path: /spec/podManagementPolicy, value: Parallel}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --worker=ordinal}
  - target: {kind: Service}
    patch: |
      - {op: add, path: /spec/clusterIP, value: None}
