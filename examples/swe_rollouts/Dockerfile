# A task as SWE-bench has them: a real repository at /testbed, installed, with one bug.
ARG BASE=docker.io/library/python:3.12
FROM $BASE
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
RUN pip install --no-cache-dir -q ipykernel pytest
WORKDIR /testbed
RUN pip download --no-cache-dir -q --no-deps --no-binary cachetools -d /tmp/sdist cachetools==5.5.2 \
 && tar -xf /tmp/sdist/*.tar.gz --strip-components=1 --no-same-owner && rm -r /tmp/sdist \
 && sed -i '/^class LRUCache/,/^class MRUCache/s/move_to_end(key)$/move_to_end(key, False)/' src/cachetools/__init__.py \
 && printf '%s\n' __pycache__ .pytest_cache '*.egg-info' > .gitignore \
 && pip install --no-cache-dir -q -e . \
 && git init -q && git add . && git -c user.name=task -c user.email=task@localhost commit -qm task
