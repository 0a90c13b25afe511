# One image is both the Dataflow worker and the Flex Template's launcher.
# Build it from the repository's root: docker build -f deploy/Dockerfile .
FROM apache/beam_python3.11_sdk:2.79.0 AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:20260901-rc00 AS launcher

FROM python:3.11.14-slim-bookworm
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

# Dataflow starts one process for each core, so the libraries get one thread each.
ENV DEEPSIFT_CACHE=/opt/deepsift/cache \
    FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/deepsift/launch.py \
    HF_HUB_DISABLE_TELEMETRY=1 \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    ORT_DISABLE_TELEMETRY=1 \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

# The launcher has 12 minutes, this image's pull included, and torch's default wheel brings gigabytes of CUDA.
# These releases satisfy setup.py, so the next step keeps them.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu \
    "torch~=2.14.0" "torchaudio~=2.11.0" torchvision

COPY setup.py README.md LICENSE NOTICE /src/
COPY pipelines /src/pipelines
COPY serving /src/serving
COPY training /src/training
COPY transforms /src/transforms
# The workers have no route to the internet, so the pretrained encoder is converted here.
RUN pip install --no-cache-dir /src \
    && python -c "import torch; assert torch.version.cuda is None" \
    && HF_HOME=/tmp/hub deepsift prepare \
    && rm -rf /src /tmp/hub
COPY deploy/dataflow/launch.py /opt/deepsift/launch.py

ENTRYPOINT ["/opt/apache/beam/boot"]
