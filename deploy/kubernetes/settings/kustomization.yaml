# What the servers and the init job share. Put your image and your store here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: ringid
    newName: registry.example.com/ringid
    newTag: 0.3.0
configMapGenerator:
  - name: ringid
    literals:
      - RINGID_URL=redis://redis:6379?password_file=/run/secrets/ringid/store-password
      - RINGID_CREATE=false
