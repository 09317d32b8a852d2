# Shared by serve, bridge and replay. Passwords and keys are in the Secret of the same name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: personrec
data:
  PERSONREC_BROKERS: kafka:9093
  PERSONREC_SECURITY_PROTOCOL: SASL_SSL
  PERSONREC_SSL_CAFILE: /etc/kafka-ca/ca.crt
  PERSONREC_SOURCE_TOPIC: uploads
  PERSONREC_STORE: s3://personrec/store
  PERSONREC_PHOTO_ROOT: s3://photos/{user_id}
  PERSONREC_CONSENT: required
  AWS_REGION: us-east-1
  # The cluster starts without workers, so it cannot work these out. Four extractors fill one worker.
  PERSONREC_EXTRACTOR_GPUS: "0.25"
  PERSONREC_EXTRACTOR_CPUS: "2"
  PERSONREC_MAX_EXTRACTORS: "16"
