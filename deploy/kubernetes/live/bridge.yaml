apiVersion: apps/v1
kind: Deployment
metadata:
  name: personrec-bridge
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app.kubernetes.io/name: personrec, app.kubernetes.io/component: bridge}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bridge
          image: personrec:cuda
          args: [bridge]
          envFrom:
            - configMapRef: {name: personrec}
          # It has no use for the buckets' keys.
          env:
            - name: PERSONREC_SASL_USERNAME
              valueFrom: {secretKeyRef: {name: personrec, key: PERSONREC_SASL_USERNAME}}
            - name: PERSONREC_SASL_PASSWORD
              valueFrom: {secretKeyRef: {name: personrec, key: PERSONREC_SASL_PASSWORD}}
          ports:
            - {name: http, containerPort: 9100}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 15, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kafka-ca, mountPath: /etc/kafka-ca, readOnly: true}
      volumes:
        - name: kafka-ca
          secret: {secretName: personrec-kafka-ca}
