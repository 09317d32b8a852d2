# One machine: Kafka, its topics and the service. See docs/deployment.md.
#   PHOTOS=/srv/photos CONSENT=assumed docker compose -f deploy/compose.yaml up --build
name: personrec

x-personrec: &personrec
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: cpu
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,INTERNAL://0.0.0.0:19092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  # Kafka's tool waits up to a minute for the broker.
  topics:
    image: apache/kafka:4.2.0
    restart: on-failure
    depends_on: [kafka]
    volumes: ["./create-topics.sh:/create-topics.sh:ro"]
    environment:
      REPLICAS: 1
      PARTITIONS: 4
    command:
      - sh
      - -c
      - PATH="/opt/kafka/bin:$$PATH" sh /create-topics.sh --bootstrap-server kafka:19092

  serve:
    <<: *personrec
    command: [serve]
    shm_size: 2gb
    ports: ["127.0.0.1:9100:9100"]
    volumes:
      - store:/var/lib/personrec
      - ${PHOTOS:?set PHOTOS to the folder of photos}:/photos:ro
    environment:
      PERSONREC_BROKERS: kafka:19092
      PERSONREC_STORE: /var/lib/personrec/store
      PERSONREC_PHOTO_ROOT: /photos
      PERSONREC_CONSENT: ${CONSENT:?set CONSENT to required or assumed}

  # With --profile bridge, once the platform's topic exists.
  bridge:
    <<: *personrec
    profiles: [bridge]
    command: [bridge]
    ports: ["127.0.0.1:9101:9100"]
    environment:
      PERSONREC_BROKERS: kafka:19092
      PERSONREC_SOURCE_TOPIC: ${SOURCE_TOPIC:-uploads}
      PERSONREC_MAPPING: ${MAPPING:-}

volumes:
  kafka:
  store:
