ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY requirements/run.txt requirements/
RUN python3 -m venv /opt/decoded \
 && /opt/decoded/bin/pip install --no-cache-dir -r requirements/run.txt
COPY pyproject.toml README.md LICENSE ./
COPY nmf_core nmf_core
COPY app app
ENV PATH=/opt/decoded/bin:$PATH NUMBA_CACHE_DIR=/opt/decoded/kernels
RUN pip wheel --no-cache-dir --no-deps -w /wheels . \
 && pip install --no-deps /wheels/*.whl \
 && pip uninstall -y pip setuptools
# The libraries' own tests (but for those that they import), source maps, and Panel's other widgets.
RUN cd /opt/decoded/lib/python3*/site-packages \
 && find . -type d -name tests ! -path ./astropy/tests ! -path ./numpy/_core/tests -prune -exec rm -r {} + \
 && find . -name '*.js.map' -delete \
 && rm -r pyarrow/include \
 && cd panel/dist/bundled \
 && rm -rf abstractvtkplot aceplot datatabulator deckglplot perspective plotlyplot
# Compile the kernels, on synthetic stars. A processor of another kind compiles them again.
WORKDIR /trial
RUN decoded mock -o stars.fits --stars 6000 \
 && decoded precompute stars.fits -o data/store --channels 2-4 \
 && python -c "from decoded_app.server.application import prepare; prepare()" \
 && chmod -R a+rX /opt/decoded/kernels

FROM ${BASE}
COPY --from=build /opt/decoded /opt/decoded
# Everything that is written at run time goes to /tmp, so the rest can be read-only.
ENV PATH=/opt/decoded/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    DECODED_STORE=/data/store \
    DECODED_ADDRESS=0.0.0.0
RUN useradd --uid 1000 --no-create-home --home-dir /tmp decoded && install -d -o decoded /data
USER 1000
WORKDIR /data
VOLUME /data
EXPOSE 5006
HEALTHCHECK --interval=60s --timeout=30s --start-period=300s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:5006/health')"]
ENTRYPOINT ["sh", "-c", "cp -R /opt/decoded/kernels /tmp/ && exec decoded \"$@\"", "decoded"]
CMD ["serve"]
