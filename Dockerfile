FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src

# Containers often run as a user with no home, and the package folder is read-only.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib
ENTRYPOINT ["nipype-rsa"]
