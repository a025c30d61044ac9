# A sandbox, with PostgreSQL and Prometheus: docker compose -f etc/compose.yaml up --build
name: duly

services:
  duly:
    build: ..
    environment:
      DULY_MODE: sandbox
      DULY_DATABASE_URL: postgresql://duly:sandbox@postgres/duly
      DULY_CONSOLE__URL: http://127.0.0.1:9090
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
    volumes: ["duly:/var/lib/duly"]
    stop_grace_period: 40s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: duly
      POSTGRES_PASSWORD: sandbox
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "duly"]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

volumes:
  duly:
  postgres:
