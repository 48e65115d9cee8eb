# From the project's root: docker build -f deploy/Dockerfile -t runwire .
# The image has no configuration. Mount one at /etc/runwire/runwire.toml.

FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY gateway gateway
RUN python -m venv /opt/runwire \
    && /opt/runwire/bin/pip install --no-cache-dir --constraint constraints.txt ".[redis]"

FROM python:3.13-slim
COPY --from=build /opt/runwire /opt/runwire
ENV PATH=/opt/runwire/bin:$PATH RUNWIRE_CONFIG=/etc/runwire/runwire.toml
USER 65534:65534
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
# The exec form, so that SIGTERM reaches the gateway and it drains.
ENTRYPOINT ["runwire"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
