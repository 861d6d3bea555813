# A schedule, its Prefect server and a Dask cluster on one host. DATA is a folder that holds survey/ and gets out/.
#   DATA=/srv/lidar OWNER="$(id -u):$(id -g)" POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: pointquilt

x-image: &image
  image: pointquilt:local
  pull_policy: never
  init: true
  restart: unless-stopped

x-with-data: &with-data
  <<: *image
  user: ${OWNER:?give the user and group that own DATA, such as 1000:1000}
  volumes:
    - ${DATA:?give the absolute path of the folder that holds survey/}:/data

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 12

  prefect:
    <<: *image
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Every interface of the container. The host publishes the port on loopback only.
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD}
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      # The API has no login, so other sites in your browser must not reach it.
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      # Leases in memory are lost in a restart, and a work pool's deployment would stay full for good.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    volumes:
      - prefect:/var/tmp/pointquilt/prefect
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 36

  scheduler:
    <<: *image
    command: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
    ports:
      - 127.0.0.1:8787:8787

  worker:
    <<: *with-data
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 2GB, --no-dashboard]
    deploy:
      replicas: ${WORKERS:-2}
    depends_on: [scheduler]

  serve:
    <<: *with-data
    command:
      - pointquilt
      - serve
      - ${CONFIG:-classified-airborne}
      - /data/survey
      - --output=/data/out
      - --interval=${INTERVAL:-10m}
      - --scheduler=tcp://scheduler:8786
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      # The links as the host's browser sees them.
      PREFECT_UI_URL: http://127.0.0.1:4200
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
    stop_grace_period: 1m
    depends_on:
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

volumes:
  database:
  prefect:
