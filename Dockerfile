# Any Debian with Python 3.11 or later, and its venv module, will do.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/build.txt requirements/runtime.txt /source/requirements/
RUN python3 -m venv /build \
    && /build/bin/pip install --require-hashes --no-deps -r /source/requirements/build.txt \
    && python3 -m venv --without-pip /opt/gate \
    && /build/bin/pip --python /opt/gate/bin/python install \
        --require-hashes --no-deps --only-binary :all: -r /source/requirements/runtime.txt
# gate/bundled links to the three folders after it, and the wheel takes copies.
COPY pyproject.toml README.md /source/
COPY gate /source/gate
COPY templates /source/templates
COPY policies /source/policies
COPY examples/incidents /source/examples/incidents
RUN /build/bin/pip wheel --no-deps --no-build-isolation --wheel-dir /wheel /source \
    && /build/bin/pip --python /opt/gate/bin/python install --no-deps /wheel/*.whl

FROM ${BASE}
# The runner mounts its workspace, token files and commands under /github, and the host's Docker in /var/run.
# Only root can enter either, whatever the modes of the files on the host.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 agent \
    && useradd --uid 10001 --gid 10001 --create-home agent \
    && rm /var/run \
    && install -d -m 700 /github /var/run \
    && install -d /var/cache/gate \
    && find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
COPY --from=build /opt/gate /opt/gate
ARG IMAGE=Dockerfile
ENV PATH=/opt/gate/bin:$PATH GATE_AGENT_USER=10001:10001 GATE_CACHE_DIR=/var/cache/gate GATE_IMAGE=$IMAGE
# Isolated, so that nothing in the workspace, which is the working directory, can be imported.
ENTRYPOINT ["/opt/gate/bin/python", "-I", "-m", "gate", "action"]
