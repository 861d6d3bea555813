# One image for the flow, the Prefect server, and Dask's scheduler and workers. From the top of the checkout:
#   docker build -f deploy/Dockerfile -t pointquilt:local .
FROM mambaorg/micromamba:2.3.2

ENV PATH=/opt/conda/bin:$PATH \
    PROJ_DATA=/opt/conda/share/proj \
    GDAL_DATA=/opt/conda/share/gdal \
    PDAL_DRIVER_PATH=/opt/conda/lib \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false

COPY --chown=$MAMBA_USER:$MAMBA_USER conda-packages.txt /tmp/
RUN micromamba install --yes --name base --override-channels --channel conda-forge --file /tmp/conda-packages.txt \
    && micromamba clean --all --yes

# Add kubernetes if the flow itself runs in this image with `cluster = "kubernetes"`.
ARG EXTRAS=s3,dashboard
COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/source
# The versions are pinned by constraints.txt.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source[$EXTRAS]" && rm -rf /tmp/source

# The Dask operator for Kubernetes starts its pods with these two names, which Dask no longer installs.
RUN for role in scheduler worker; do \
        printf '#!/bin/sh\nexec dask %s "$@"\n' "$role" >"/opt/conda/bin/dask-$role" \
        && chmod +x "/opt/conda/bin/dask-$role"; \
    done

# The container may run as any user, such as the owner of the mounted data, and all of these must be writable then.
ENV HOME=/var/tmp/pointquilt \
    PREFECT_HOME=/var/tmp/pointquilt/prefect \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/var/tmp/pointquilt/ui \
    NUMBA_CACHE_DIR=/var/tmp/pointquilt/kernels
RUN mkdir -p "$PREFECT_HOME" \
    && python -c "import clusterlib; clusterlib.DBSCAN().fit([[0.0, 0.0, 0.0]])" \
    && chmod -R a+rwX "$HOME"

WORKDIR /var/tmp/pointquilt
CMD ["pointquilt", "--help"]
