apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringid
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ringid}
