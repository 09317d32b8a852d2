# A job with a Ray cluster of its own. live/ and replay/ each give it a name and a command.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: personrec
spec:
  submissionMode: SidecarMode
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      serviceType: ClusterIP
      # No cores on offer, so extractors go to the workers.
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels: {app.kubernetes.io/name: personrec, app.kubernetes.io/component: head}
        spec:
          restartPolicy: Never
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray
              image: personrec:cuda
              envFrom: &settings
                - configMapRef: {name: personrec}
                - secretRef: {name: personrec}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts: &mounts
                - {name: kafka-ca, mountPath: /etc/kafka-ca, readOnly: true}
          volumes: &volumes
            - name: kafka-ca
              secret: {secretName: personrec-kafka-ca}
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          metadata:
            labels: {app.kubernetes.io/name: personrec, app.kubernetes.io/component: worker}
          spec:
            restartPolicy: Never
            automountServiceAccountToken: false
            securityContext: *pod-security
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: personrec:cuda
                envFrom: *settings
                resources:
                  requests: {cpu: "8", memory: 24Gi}
                  limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
                securityContext: *container-security
                volumeMounts: *mounts
            volumes: *volumes
