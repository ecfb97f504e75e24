# Three servers behind one Service. They need a Secret named ringid, with the keys tokens and store-password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
components: [../settings]
