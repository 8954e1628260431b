apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: api
          image: leafindex
          # A Ray driver needs a node of its own, even one that runs no work.
          command:
            - sh
            - -c
            - >-
              ray start --address=ray-head-svc:6379 --num-cpus=0 --object-store-memory=500000000 &&
              exec leafindex serve --host 0.0.0.0 --keys /keys/keys --ray auto --shards 2
          env:
            - { name: LEAFINDEX_SHARD_NODES, value: "2" } # or shards could settle on this pod
          envFrom:
            - configMapRef: { name: leafindex }
            - secretRef: { name: leafindex }
          ports: [{ name: http, containerPort: 8000 }]
          startupProbe:
            httpGet: { path: /readyz, port: http }
            failureThreshold: 360
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: "4", memory: 6Gi, ephemeral-storage: 12Gi }
            limits: { cpu: "4", memory: 6Gi } # thread counts follow the limit
          securityContext: { allowPrivilegeEscalation: false }
          volumeMounts: [{ name: keys, mountPath: /keys, readOnly: true }]
      volumes:
        - name: keys
          secret: { secretName: leafindex-keys, defaultMode: 288 }
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: { app: api }
  ports: [{ port: 80, targetPort: http }]
