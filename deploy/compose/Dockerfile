# The image of the agent and the bridge. With EXTRAS=[train] it can also train.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 990 --user-group --home-dir /var/lib/station-edge station-edge \
    && install -d -o station-edge -g station-edge /var/lib/station-edge/state /var/lib/station-edge/models \
    && chown station-edge: /var/lib/station-edge \
    && mkdir -p /etc/station-edge \
    && ln -s /var/lib/station-edge/state /var/lib/station-edge/models /etc/station-edge/

ARG EXTRAS="[plant]"
COPY pyproject.toml README.md LICENSE /source/
COPY edge_agent /source/edge_agent
COPY training /source/training
RUN pip install --no-cache-dir "/source${EXTRAS}"

USER station-edge
WORKDIR /etc/station-edge
ENTRYPOINT ["edge-agent"]
CMD ["run", "--config", "station.toml"]
