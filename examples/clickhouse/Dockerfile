FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
# The binary looks for DuckDB's library beside itself. A node runs users' SQL with it.
RUN cargo build --release --locked \
    && mkdir /backtrail \
    && cp target/release/backtrail /backtrail \
    && find /root/.local/share/backtrail-duckdb -name libduckdb.so -exec cp {} /backtrail \;

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home backtrail
COPY --from=build /backtrail /opt/backtrail
ENV PATH=/opt/backtrail:$PATH
USER backtrail
CMD ["backtrail", "serve", "--host", "0.0.0.0"]
