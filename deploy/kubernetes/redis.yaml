apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:8
          # No volume: the table is rebuilt from the store.
          command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: leafindex, key: REDIS_PASSWORD }
          ports: [{ containerPort: 6379 }]
          readinessProbe:
            tcpSocket: { port: 6379 }
          resources:
            # For a million images: 9 GB, and a second table beside it during a rebuild.
            requests: { cpu: "1", memory: 20Gi }
            limits: { memory: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: { app: redis }
  ports: [{ port: 6379 }]
