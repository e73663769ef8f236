ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY requirements/run.txt requirements/
RUN python3 -m venv /opt/decoded && /opt/decoded/bin/pip install --no-cache-dir -r requirements/run.txt
COPY pyproject.toml README.md LICENSE ./
COPY nmf_core nmf_core
COPY app app
RUN /opt/decoded/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE}
COPY --from=build /opt/decoded /opt/decoded
RUN useradd --create-home --uid 1000 decoded
USER decoded
WORKDIR /home/decoded
ENV PATH=/opt/decoded/bin:$PATH
EXPOSE 5006
ENTRYPOINT ["decoded"]
CMD ["serve", "/data/store", "--address", "0.0.0.0"]
