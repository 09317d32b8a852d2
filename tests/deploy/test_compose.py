import json
from contextlib import ExitStack, closing

from kafka import KafkaProducer

from personrec_services.kafka.broker import Broker, free_ports
from tests.deploy.stand_in import DEPLOY, Image, need, run, status, substituted
from tests.services.harness import Reader


def test_the_stack_tags_a_photo_from_the_platforms_topic(
    needs_java, tmp_path, sample, face_models, cache_dir
):
    rule = {"type": "photo.uploaded", "user_id": "owner", "photo_id": "path", "uri": "path"}
    given = {"PHOTOS": str(sample), "CONSENT": "assumed", "MAPPING": json.dumps([rule])}
    config = run(
        "docker-compose",
        "-f",
        DEPLOY / "compose.yaml",
        "--profile=bridge",
        "config",
        "--format=json",
        env=given,
    )
    services = json.loads(config)["services"]
    host, internal, controller, serve_port, bridge_port = free_ports(5)
    places = {
        "0.0.0.0": "127.0.0.1",
        "kafka:19092": f"127.0.0.1:{internal}",
        ":9092": f":{host}",
        ":19092": f":{internal}",
        ":19093": f":{controller}",
        "/opt/kafka/bin": need("kafka-topics.sh").rpartition("/")[0],
        "$$": "$",
    }
    for volume in (volume for service in services.values() for volume in service.get("volumes", [])):
        places[volume["target"]] = tmp_path / volume["source"]  # A bind's source is absolute, and stays.
    kafka, topics, serve, bridge = (
        substituted(services[name], places) for name in ("kafka", "topics", "serve", "bridge")
    )
    image = Image(serve["build"]["target"], tmp_path, face_models, cache_dir)
    # The image turns KAFKA_A_B into the property a.b.
    properties = {name[6:].lower().replace("_", "."): value for name, value in kafka["environment"].items()}

    with ExitStack() as stack:
        (tmp_path / "broker").mkdir()
        broker = stack.enter_context(Broker(tmp_path / "broker", cache_dir, host, properties))
        run(*topics["command"], env=topics["environment"])
        run("kafka-topics.sh", "--create", "--topic=uploads", f"--bootstrap-server={broker.address}")
        containers = {}
        for service, port in ((serve, serve_port), (bridge, bridge_port)):
            env = {**service["environment"], "PERSONREC_HTTP_PORT": str(port)}
            command = [*image.entrypoint, *service["command"]]
            containers[port] = stack.enter_context(image.container(command[-1], command, env))

        photo = next((sample / "album").rglob("*.jpg")).relative_to(sample)
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            producer.send("uploads", json.dumps({"owner": "u1", "path": str(photo)}).encode()).get()
        suggestions = stack.enter_context(closing(Reader(broker.address, "personrec.suggestions", 4)))
        for port, container in containers.items():
            container.eventually(lambda port=port: status(port, "/readyz") == 200)
            run(*image.health_check, env={"PERSONREC_HTTP_PORT": str(port)})
        record = containers[serve_port].eventually(suggestions.values)[0]["data"]
        assert (record["photo_id"], record["failure"]) == (str(photo), None)
