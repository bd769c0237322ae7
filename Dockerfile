FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin herdless

FROM debian:bookworm-slim
RUN useradd --system --uid 999 --home-dir /data herdless && install -d -o herdless /data
COPY --from=build /source/target/release/herdless /usr/local/bin/
USER 999
WORKDIR /data
VOLUME /data
EXPOSE 6379
# A configuration file may follow, and its own `bind` then holds.
# Protected mode still applies: give --requirepass, or --protected-mode no on a private network.
ENTRYPOINT ["herdless", "--default-bind", "0.0.0.0"]
