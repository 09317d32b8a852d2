apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: personrec
resources:
  - ../ray-job
  - settings.yaml
  - bridge.yaml
  - network-policy.yaml
patches:
  - path: serve.yaml
    target: {kind: RayJob}
