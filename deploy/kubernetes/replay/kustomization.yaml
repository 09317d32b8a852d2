# Uses the settings, secrets and network policy of live/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: personrec
resources: [../ray-job]
patches:
  - target: {kind: RayJob}
    patch: |
      - {op: replace, path: /metadata/name, value: personrec-replay}
      - {op: add, path: /spec/entrypoint, value: "personrec replay s3://photos"}
      # Each further try goes on where the last one stopped.
      - {op: add, path: /spec/backoffLimit, value: 10}
      # Time to read its log.
      - {op: add, path: /spec/ttlSecondsAfterFinished, value: 3600}
