"""Divides a cluster's cores and GPUs among extractors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from personrec.errors import SetupError
from personrec_services.settings import PipelineSettings

_MAX_DEFAULT_CPUS = 4
# One process's Python cannot keep a GPU busy; but each needs its own copy of the networks and their memory.
_MAX_SHARERS = 4
_MIN_SHARER_CPUS = 2


class ResourcePlan(NamedTuple):
    cpus: int
    gpus: float
    most: int
    """Extractors."""


def plan_resources(settings: PipelineSettings, nodes: Sequence[Mapping[str, float]]) -> ResourcePlan:
    """`nodes` are Ray's resources of each."""
    cpus, gpus = settings.extractor_cpus, settings.extractor_gpus
    cores_per_gpu = [int(node.get("CPU", 0) / node["GPU"]) for node in nodes if node.get("GPU")]
    if gpus is None:
        gpus = float(settings.device != "cpu" and bool(cores_per_gpu))
        if gpus and not (cpus or settings.max_extractors):
            sharers = min(max(max(cores_per_gpu) // _MIN_SHARER_CPUS, 1), _MAX_SHARERS)
            cpus, gpus = min(max(max(cores_per_gpu) // sharers, 1), _MAX_DEFAULT_CPUS), 100 // sharers / 100
    hosts = [node for node in nodes if node.get("GPU") or not gpus]
    largest = max((int(node.get("CPU", 0)) for node in hosts), default=0)
    cpus = cpus or min(largest, _MAX_DEFAULT_CPUS) or _MAX_DEFAULT_CPUS
    # An extractor's share lies on one GPU.
    fitting = sum(
        int(min(node.get("CPU", 0) // cpus, node["GPU"] * int(1 / gpus) if gpus else float("inf")))
        for node in hosts
    )
    if not fitting and not settings.ray_address:
        raise SetupError(
            f"This machine cannot fit an extractor with {cpus} cores and {gpus:g} GPUs; ask for less."
        )
    return ResourcePlan(cpus, gpus, settings.max_extractors or max(fitting, settings.min_extractors, 1))
