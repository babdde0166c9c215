# docker build --file conf/Dockerfile --tag logsieve .
# One image for the master, the workers and the driver. It keeps Spark's entry point for Kubernetes.
ARG SPARK_VERSION=4.1.2
FROM apache/spark:${SPARK_VERSION}-scala2.13-java17-python3-ubuntu
ARG SPARK_VERSION

USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv python3-dev gcc \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml setup.py README.md LICENSE /opt/logsieve/
COPY lib /opt/logsieve/lib
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir /opt/logsieve "pyspark==${SPARK_VERSION}"
COPY jobs /opt/logsieve/jobs
COPY conf /opt/logsieve/conf
RUN install --directory --owner spark /out

ENV PATH=/opt/venv/bin:/opt/spark/bin:$PATH PYSPARK_PYTHON=/opt/venv/bin/python
USER spark
