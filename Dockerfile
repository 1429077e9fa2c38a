# The images of docker-compose.yml. No process in them runs as root.

FROM mambaorg/micromamba:2 AS minio
RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
USER root
RUN mkdir /data && chown "$MAMBA_USER" /data
USER $MAMBA_USER
WORKDIR /data

FROM mambaorg/micromamba:2 AS valkey
RUN micromamba install --yes --name base --channel conda-forge valkey-server && micromamba clean --all --yes
USER $MAMBA_USER

FROM node:22-slim AS pages
COPY mlboard/frontend /source/mlboard/frontend
WORKDIR /source/mlboard/frontend
RUN npm ci --no-audit --no-fund && npm run build

# A coordinator outside the containers needs the same version of Python.
FROM python:3.11-slim AS mlgym
COPY . /source
COPY --from=pages /source/mlboard/static /source/mlboard/static
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster,s3]"
RUN useradd --create-home --uid 1000 mlgym && mkdir /runs && chown mlgym /runs
USER mlgym
WORKDIR /home/mlgym

FROM mlgym AS extraction
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends tesseract-ocr && rm -r /var/lib/apt/lists
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[extraction]"
RUN mkdir /documents && chown mlgym /documents
USER mlgym
