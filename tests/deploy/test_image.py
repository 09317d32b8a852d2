import re

from tests.conftest import CHECKOUT
from tests.deploy.stand_in import DEPLOY, instructions, run


def test_the_dockerfile_and_scripts_pass_their_linters():
    run("hadolint", DEPLOY / "Dockerfile")
    run("shellcheck", DEPLOY / "create-topics.sh", CHECKOUT / ".ci" / "install-tools")


def test_the_build_context_is_exactly_what_the_dockerfile_takes():
    taken = set()
    for word, rest in instructions("cpu") + instructions("cuda"):
        taken |= set(rest.split()[:-1] if word == "COPY" else re.findall(r"--mount=source=([^,]+)", rest))
    first, *rules = (CHECKOUT / ".dockerignore").read_text().split()
    assert (first, {rule[1:] for rule in rules if rule.startswith("!")}) == ("*", taken)
    assert all((CHECKOUT / path).exists() for path in taken)
