"""A real broker whose clients must use SCRAM over TLS."""

import subprocess
from contextlib import closing
from types import SimpleNamespace

from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ConfigResource, ResourcePattern, ResourceType

from personrec_services.kafka.broker import Broker

PASSWORD = "correct-horse"


class SecuredBroker(Broker):
    """`folder` has a certificate and key for the broker, a client that it trusts, and a stranger."""

    def __init__(self, folder, cache_dir):
        self.folder = folder
        for name in ("broker", "client", "stranger"):
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
            subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
        keystore = folder / "broker.pem"
        keystore.write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
        properties = {
            "listener.security.protocol.map": "CLIENT:SASL_SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "listener.name.client.ssl.client.auth": "requested",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(keystore),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(folder / "client.crt"),
        }
        user = ["--add-scram", f"SCRAM-SHA-512=[name=alice,password={PASSWORD}]"]
        super().__init__(folder / "data", cache_dir, extra_properties=properties, format_args=user)
        self.options = {
            "brokers": self.address,
            "security_protocol": "SASL_SSL",
            "sasl_username": "alice",
            "sasl_password": PASSWORD,
            "ssl_cafile": folder / "broker.crt",
        }
        # The tests' own clients look on through the broker's plain listener.
        self.plain = SimpleNamespace(address=self._internal_address, create_topic=self.create_topic)

    def allow_only(self, operation, kind, name):
        """Everything is allowed on a resource until it has an ACL."""
        resource = ResourcePattern(ResourceType[kind], name)
        acl = ACL("User:alice", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
        with closing(KafkaAdminClient(bootstrap_servers=self.plain.address)) as admin:
            assert not admin.create_acls([acl])["failed"]

    def configure(self, topic, settings):
        with closing(KafkaAdminClient(bootstrap_servers=self.plain.address)) as admin:
            admin.alter_configs([ConfigResource("TOPIC", topic, settings)])
