# Needs the KubeRay operator, and the two secrets that docs/operations.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: leafindex
resources: [redis.yaml, ray.yaml, api.yaml, nightly.yaml, network.yaml]
configMapGenerator:
  - name: leafindex
    options: { disableNameSuffixHash: true } # Kustomize does not rewrite names inside a RayCluster
    literals:
      - LEAFINDEX_INDEX=s3://your-bucket/index
      - NIGHTLY_SOURCE=s3://your-bucket/shards
      - AWS_DEFAULT_REGION=us-east-1
images:
  - name: leafindex
    newName: your-registry/leafindex
    newTag: 0.1.0
