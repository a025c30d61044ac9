FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/duly \
    && /opt/duly/bin/pip install --no-cache-dir --constraint constraints.txt .

# For use with a database of your own: the image has no PostgreSQL for an embedded sandbox.
FROM python:3.11-slim
COPY --from=build /opt/duly /opt/duly
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/duly duly \
    && install -d -o duly -g duly -m 0750 /var/lib/duly
USER 10001
WORKDIR /var/lib/duly
ENV PATH=/opt/duly/bin:$PATH \
    DULY_DATA_DIR=/var/lib/duly \
    DULY_API_BIND=0.0.0.0:8080 \
    DULY_ADMIN_BIND=0.0.0.0:9090
EXPOSE 8080 9090
ENTRYPOINT ["duly"]
CMD ["serve"]
