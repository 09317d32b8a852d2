- {op: replace, path: /metadata/name, value: personrec-serve}
- {op: add, path: /spec/entrypoint, value: personrec serve}
# Each failure, a failed liveness probe included, brings up a new cluster. There is no preStop hook, because
# KubeRay takes a job that was stopped for complete, and would not start it again after an eviction.
- {op: add, path: /spec/backoffLimit, value: 1000000}
# The job runs in the head's container.
- op: add
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/ports/-
  value: {name: http, containerPort: 9100}
- op: add
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/startupProbe
  value: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 60}
- op: add
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/livenessProbe
  value: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 10, failureThreshold: 4}
- op: add
  path: /spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/readinessProbe
  value: {httpGet: {path: /readyz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
