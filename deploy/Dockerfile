# One image for the API, the Ray nodes and the jobs. From the repository's root:
#   docker build -f deploy/Dockerfile -t leafindex:0.1.0 .
FROM python:3.14-slim

# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY pyproject.toml README.md ./
COPY leafindex leafindex
RUN pip install --no-cache-dir . && rm -r leafindex
COPY jobs jobs

# The weights are in the image, so that no container needs the internet.
ENV LEAFINDEX_MODELS=/app/models HF_HUB_DISABLE_TELEMETRY=1
RUN for model in vit_small_patch14_dinov2.lvd142m vit_base_patch14_dinov2.lvd142m vgg16.tv_in1k; do \
      hf download "timm/$model" model.safetensors --local-dir "models/$model" || exit 1; \
    done

# A new volume at /keys takes its owner from this folder.
RUN useradd --create-home --uid 1000 leaf && install -d -o leaf -m 700 /keys
USER 1000
# Without this file a Ray head asks cloud-metadata addresses where it is running.
RUN echo '{}' > /home/leaf/ray_bootstrap_config.yaml
ENV HOME=/home/leaf RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off RAY_AUTH_MODE=token

CMD ["leafindex", "--help"]
