# The server, for CPUs. docs/deploying.md says how far this file has been checked.
#
#   docker build -t paceline .
#   docker run -p 127.0.0.1:8000:8000 -v models:/models paceline HuggingFaceTB/SmolLM2-360M-Instruct

FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /paceline
COPY . .
RUN make packages

FROM debian:12-slim
COPY --from=build /paceline/dist/*.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/*.deb ca-certificates \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
    && useradd --uid 1000 paceline \
    && install --directory --owner paceline /models
USER 1000
ENV HF_HOME=/models
VOLUME /models
EXPOSE 8000
ENTRYPOINT ["paceline", "serve", "--host", "0.0.0.0"]
