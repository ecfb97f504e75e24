# Apply this once, before the first rollout. It is no part of the base, since after a mistake in the URL
# it would create a second namespace, whose IDs repeat those of the first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
components: [../settings]
