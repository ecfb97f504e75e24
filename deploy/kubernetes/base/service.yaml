apiVersion: v1
kind: Service
metadata:
  name: ringid
spec:
  selector: {app: ringid}
  ports:
    - {name: tcp, port: 7070, targetPort: tcp}
    - {name: resp, port: 7379, targetPort: resp}
    - {name: http, port: 8080, targetPort: http}
