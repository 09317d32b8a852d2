import json
import secrets
import shutil
import tempfile
from contextlib import ExitStack, closing
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml
from kafka import KafkaProducer

from personrec_services.kafka.broker import free_ports
from personrec_services.options import load
from personrec_services.settings import ReplaySettings, ServeSettings, TopicSettings
from tests.bridge.messages import encoded, notification
from tests.bridge.secured import PASSWORD, SecuredBroker
from tests.deploy.stand_in import DEPLOY, Image, run, status, substituted
from tests.services.harness import Reader, event

KUBERNETES = "1.34"
# `ray start` joins no cluster while it is kept to loopback, so a node's address is set this way instead.
RAY_ON_LOOPBACK = """ray() { python -c "
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_: '127.0.0.1'
main()" "$@"; }; """


@pytest.fixture(scope="module")
def manifests():
    """By kind and name. Each RayJob has been through KubeRay, which adds its pods and submit command."""
    found = {}
    for folder in ("live", "replay"):
        for each in yaml.safe_load_all(run("kubectl", "kustomize", DEPLOY / "kubernetes" / folder)):
            if each["kind"] == "RayJob":
                each |= json.loads(run("kuberay-render", input=json.dumps(each)))
            found[each["kind"], each["metadata"]["name"]] = each
    return found


def test_every_resource_and_pod_fits_kubernetes_schemas(manifests):
    for (kind, _), each in manifests.items():
        for resource in (each["head"], each["worker"]) if kind == "RayJob" else (each,):
            named = {**resource, "metadata": {"name": "checked", **resource["metadata"]}}
            kubernetes_validate.validate(named, KUBERNETES, strict=True)


def test_kuberay_refuses_a_misspelt_field(manifests):
    job = {
        key: manifests["RayJob", "personrec-serve"][key] for key in ("apiVersion", "kind", "metadata", "spec")
    }
    with pytest.raises(AssertionError, match="unknown field"):
        run("kuberay-render", input=json.dumps(job).replace("authOptions", "authOption"))


def test_the_settings_fit_the_cluster(manifests, monkeypatch):
    for name, value in manifests["ConfigMap", "personrec"]["data"].items():
        assert not name.startswith("PERSONREC_") or name[10:].lower() in {
            *ServeSettings.model_fields,
            "source_topic",
        }
        monkeypatch.setenv(name, value)
    (policy_labels,) = manifests["NetworkPolicy", "personrec"]["spec"]["podSelector"].values()
    for name, kind in (("personrec-serve", ServeSettings), ("personrec-replay", ReplaySettings)):
        settings, job = load(kind, {}), manifests["RayJob", name]
        cluster = job["spec"]["rayClusterSpec"]
        assert cluster["rayVersion"] == version("ray")
        (workers,) = cluster["workerGroupSpecs"]
        limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
        for resource, each in (("cpu", settings.extractor_cpus), ("nvidia.com/gpu", settings.extractor_gpus)):
            assert workers["maxReplicas"] * int(limits[resource]) == settings.max_extractors * each
        assert all(
            policy_labels.items() <= job[pod]["metadata"]["labels"].items() for pod in ("head", "worker")
        )


def test_the_pods_serve_bridge_and_replay(manifests, needs_java, tmp_path, sample, face_models, cache_dir):
    """The replay is submitted to serve's cluster, which has the same pods. The GPU is only declared."""
    image = Image("cuda", tmp_path, face_models, cache_dir)
    photos = tmp_path / "photos"
    (photos / "u1").mkdir(parents=True)
    for name, photo in zip(("live.jpg", "past.jpg"), (sample / "album").rglob("*.jpg"), strict=False):
        shutil.copyfile(photo, photos / "u1" / name)
    secret = {"PERSONREC_SASL_USERNAME": "alice", "PERSONREC_SASL_PASSWORD": PASSWORD}
    gcs, dashboard, client, serve_port, bridge_port, *ports = free_ports(9)

    with ExitStack() as stack:
        kafka = stack.enter_context(SecuredBroker(tmp_path, cache_dir))
        topics = {
            name: getattr(TopicSettings(), name) for name in TopicSettings.model_fields if "topic" in name
        }
        for topic in ("uploads", *topics.values()):
            kafka.create_topic(topic, 1)
        places = {
            "kafka:9093": kafka.address,
            "/etc/kafka-ca/ca.crt": kafka.options["ssl_cafile"],
            "s3://personrec": tmp_path,
            "s3://photos": photos,
            "0.0.0.0": "127.0.0.1",
            "head-service": "127.0.0.1",
            ":6379": f":{gcs}",
            ":8265": f":{dashboard}",
            "--head": f"--head --port={gcs} --dashboard-port={dashboard} --ray-client-server-port={client}",
        }
        live, replay, bridge, settings = (
            substituted(manifests[key], places)
            for key in [
                ("RayJob", "personrec-serve"),
                ("RayJob", "personrec-replay"),
                ("Deployment", "personrec-bridge"),
                ("ConfigMap", "personrec"),
            ]
        )
        secret_keys = {**secret, "auth_token": secrets.token_hex(32)}
        on_this_machine = {
            "PERSONREC_DEVICE": "cpu",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps every listener on loopback.
            "RAY_TMPDIR": stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
            "RAY_enable_worker_prestart": "false",
        }

        def environment(container, http_port):
            env = {**on_this_machine, "PERSONREC_HTTP_PORT": str(http_port)}
            for source in container["envFrom"]:
                env |= secret if "secretRef" in source else settings["data"]
            for variable in container["env"]:
                if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                    env[variable["name"]] = secret_keys[reference["key"]]
                elif "value" in variable:
                    env[variable["name"]] = variable["value"]
            return env

        def start(name, command, container, http_port=serve_port):
            return stack.enter_context(image.container(name, command, environment(container, http_port)))

        def passes_probes(container, port):
            probes = [probe["httpGet"] for name, probe in container.items() if name.endswith("Probe")]
            return len(probes) > 1 and all(status(port, probe["path"]) == 200 for probe in probes)

        head, worker = (live[pod]["spec"]["containers"][0] for pod in ("head", "worker"))
        nodes = {}
        for name, node in (("head", head), ("worker", worker)):
            agent_port = ports.pop()
            (script,) = substituted(node["args"], {"=52365": f"={agent_port}", "=8080": f"={ports.pop()}"})
            nodes[name] = start(name, [*node["command"], RAY_ON_LOOPBACK + script], node)
            nodes[name].eventually(lambda port=agent_port: status(port, "/api/healthz") == 200)
        serving = start("serve", ["bash", "-ce", live["submit"]], head)
        (bridging,) = bridge["spec"]["template"]["spec"]["containers"]
        start("bridge", [*image.entrypoint, *bridging["args"]], bridging, bridge_port).eventually(
            lambda: passes_probes(bridging, bridge_port)
        )
        serving.eventually(lambda: passes_probes(head, serve_port))
        assert passes_probes(worker, agent_port)
        assert status(dashboard, "/api/jobs/") == 401
        assert {
            port["containerPort"]
            for pod in (head, bridging)
            for port in pod["ports"]
            if port["name"] == "http"
        } == {int(image.env["PERSONREC_HTTP_PORT"])}

        producer = stack.enter_context(closing(KafkaProducer(bootstrap_servers=kafka.plain.address)))
        suggestions = stack.enter_context(
            closing(Reader(kafka.plain.address, topics["suggestions_topic"], 1))
        )
        upload = event("photo.uploaded", "u1", photo_id="live.jpg", uri=str(photos / "u1" / "live.jpg"))
        for each in (event("user.opted_in", "u1"), upload):
            producer.send(topics["events_topic"], encoded(each), b"u1").get()
        assert serving.eventually(suggestions.values)[0]["data"]["width"]
        producer.send(
            "uploads", encoded(notification("u1/live.jpg", "ObjectRemoved:Delete", time=None))
        ).get()
        serving.eventually(lambda: suggestions.all()[-1].value is None)

        stop = ["job", "stop", f"--address=http://127.0.0.1:{dashboard}", "personrec-serve"]
        run("ray", *stop, env=image.env | environment(head, serve_port))
        replaying = start("replay", ["bash", "-ce", replay["submit"]], head)
        assert replaying.process.wait(600) == 0, replaying.log.read_text()
        assert "2 events, 1 photos extracted" in replaying.log.read_text()
