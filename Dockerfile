FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN server/packaging/build program && mkdir /image /image/empty && mv "dist/$(uname -m)" /image/usr

FROM scratch
COPY --from=build /image/usr /usr/local
COPY --from=build --chown=999:999 /image/empty /data
COPY --from=build --chown=999:999 /image/empty /tmp
ENV PATH=/usr/local/bin
USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379
# It answers only once its dump is loaded.
HEALTHCHECK --interval=10s --start-period=5m CMD ["herdless", "health"]
# A configuration file may follow, and its own `bind` then holds.
# Protected mode still applies: give --requirepass, or --protected-mode no on a private network.
ENTRYPOINT ["herdless", "--default-bind", "0.0.0.0"]
