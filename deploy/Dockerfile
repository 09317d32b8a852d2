# From the repository's root:
#   docker build -f deploy/Dockerfile -t personrec:cpu .
#   docker build -f deploy/Dockerfile -t personrec:cuda --target cuda .
FROM python:3.11-slim-bookworm AS base

# Ray reports usage, and OpenVINO and the hub's client send telemetry, unless told not to.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    OPENVINO_TELEMETRY_OPTOUT=1 \
    HF_HUB_DISABLE_TELEMETRY=1

COPY requirements.txt /opt/source/
RUN pip install --no-cache-dir --no-deps -r /opt/source/requirements.txt
COPY README.md pyproject.toml /opt/source/
COPY personrec /opt/source/personrec
COPY services /opt/source/services
RUN pip install --no-cache-dir --no-deps /opt/source

RUN useradd --uid 10001 --user-group --create-home personrec \
    && install -d -o personrec -g personrec /opt/personrec /var/lib/personrec
USER 10001:10001
ENV HOME=/home/personrec
WORKDIR /home/personrec
# Without this file, a Ray head asks cloud metadata addresses where it runs.
RUN echo '{}' > "$HOME/ray_bootstrap_config.yaml"

# Files in deploy/weights are taken before the hub is asked.
RUN --mount=source=deploy/weights,target=/opt/weights \
    personrec models --models /opt/weights --download /opt/personrec/models
ENV HF_HUB_OFFLINE=1 \
    PERSONREC_MODELS=/opt/personrec/models \
    PERSONREC_CACHE_DIR=/opt/personrec/cache \
    PERSONREC_HTTP_HOST=0.0.0.0 \
    PERSONREC_HTTP_PORT=9100

EXPOSE 9100
HEALTHCHECK --interval=15s --timeout=10s --start-period=120s \
    CMD ["python", "-c", "import os, urllib.request as web; web.urlopen('http://127.0.0.1:%s/healthz' % os.environ['PERSONREC_HTTP_PORT'])"]
ENTRYPOINT ["personrec"]
CMD ["serve"]

# The wheels hold CUDA's libraries, and NVIDIA's container runtime adds the driver.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PERSONREC_DEVICE=cuda

# The networks are converted for OpenVINO now, instead of at each container's start.
FROM base AS cpu
ENV PERSONREC_DEVICE=cpu
RUN python -c "from personrec.vision.extractor import Extractor; from personrec.models.bundle import Bundle; \
from personrec_services.settings import ModelSettings; s = ModelSettings(); \
Extractor(Bundle(s.cues or 'all'), models_dir=s.models, cache_dir=s.cache_dir, device=s.device)"
