# PostgreSQL and the loader, which loads incoming/orders-YYYY-MM-DD.csv. In this folder:
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) LOADER_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build
#
# The page is at http://127.0.0.1:8080/. Its password is the token, with any user name.
name: warehouse-loader

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_DB: warehouse
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql
      - ./schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    shm_size: 256mb
    healthcheck:
      # Over TCP, which opens only once schema.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  loader:
    build: ../..
    command: [serve, --config, /etc/loader/loader.yaml]
    environment:
      PGHOST: postgres
      PGDATABASE: warehouse
      PGUSER: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
      LOADER_TOKEN: ${LOADER_TOKEN:?choose a token for the page}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./loader.yaml:/etc/loader/loader.yaml:ro
      - ./incoming:/etc/loader/incoming:ro
      - state:/home/nonroot # holds the journal
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 45s # longer than the config's grace
    restart: unless-stopped

volumes:
  postgres:
  state:
