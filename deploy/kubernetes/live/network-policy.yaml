# KubeRay binds Ray's dashboard, which runs any code for the token's holder, to all interfaces.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: personrec
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: personrec}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: personrec, ray.io/is-ray-node: "yes"}
    # The operator follows each job through the dashboard.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports: [{port: 8265}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9100}]
