apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: { num-cpus: "0", dashboard-host: 0.0.0.0 }
    template:
      spec:
        containers:
          - name: head
            image: leafindex
            # The init container that KubeRay gives a worker gets its `env`, and not its `envFrom`.
            env: &token
              - { name: RAY_AUTH_MODE, value: token }
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: { name: leafindex, key: RAY_AUTH_TOKEN }
            envFrom: &settings
              - configMapRef: { name: leafindex }
              - secretRef: { name: leafindex }
            resources:
              requests: { cpu: "2", memory: 8Gi }
              limits: { memory: 8Gi }
  workerGroupSpecs:
    - groupName: extractors
      replicas: 1
      minReplicas: 1
      maxReplicas: 8 # only a bound on `replicas`: nothing scales by itself
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: leafindex
              env: *token
              envFrom: *settings
              resources:
                limits: { cpu: "9", memory: 24Gi, nvidia.com/gpu: 1 }
    - groupName: shards
      replicas: 2 # keep LEAFINDEX_SHARD_NODES in api.yaml the same
      minReplicas: 2
      maxReplicas: 8
      rayStartParams:
        num-cpus: "0" # keeps extractors off these nodes
        resources: '"{\"leafindex_shards\": 1}"'
      template:
        spec:
          containers:
            - name: worker
              image: leafindex
              env: *token
              envFrom: *settings
              resources:
                requests: { cpu: "2", memory: 16Gi, ephemeral-storage: 40Gi }
                limits: { memory: 16Gi }
