# Build from the repository's root: docker build -f deploy/Dockerfile -t rasidnet .
ARG BASE_IMAGE=python:3.15-slim

FROM $BASE_IMAGE AS build
COPY . /source
RUN python -m venv /opt/rasidnet && /opt/rasidnet/bin/pip install --no-cache-dir '/source[all]'

FROM $BASE_IMAGE
COPY --from=build /opt/rasidnet /opt/rasidnet
RUN useradd --create-home --uid 10001 rasidnet
USER 10001
WORKDIR /home/rasidnet
ENV PATH=/opt/rasidnet/bin:$PATH NUMBA_CACHE_DIR=/home/rasidnet/kernels

# The kernels are compiled for the CPU that builds the image. On another model they compile again, once.
COPY deploy/precompile.sh .
RUN sh precompile.sh

ENTRYPOINT ["rasidnet"]
CMD ["worker"]
