# The workers' image, for Dataflow and for Flink. `featmill runner package DIR` puts this file in DIR, with the
# versions of Python and Beam that you have, beside a wheel of your featmill. Then: docker build -t IMAGE DIR
ARG PYTHON=3.11
ARG BEAM=2.77.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY featmill-*.whl /tmp/wheels/
RUN pip install --no-cache-dir /tmp/wheels/*.whl && pip check && rm -r /tmp/wheels

# Dataflow starts Beam's launcher. Beside a Flink TaskManager, run `featmill runner pool` in its place.
ENTRYPOINT ["/opt/apache/beam/boot"]
