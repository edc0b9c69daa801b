# From the repository's root: docker build -f infra/Dockerfile -t trapnet .
FROM python:3.11.13-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY services services
RUN pip install --no-cache-dir uv \
    && python -m venv --without-pip /opt/trapnet \
    && uv pip install --no-cache --compile-bytecode --python /opt/trapnet --constraint constraints.txt .

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/trapnet /opt/trapnet
ENV PATH=/opt/trapnet/bin:$PATH HOME=/tmp
WORKDIR /tmp
USER 65532:65532
ENTRYPOINT ["trapnet"]
CMD ["--help"]
