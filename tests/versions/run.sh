#!/bin/sh
# Installs the wheel beside the oldest dependencies that pyproject.toml allows, old pytests, and the newest Python.
# Also runs the tests of client certificates on a current OpenSSL, and the recipe for pytest-kubernetes.
set -eu
cd "$(dirname "$0")/../.."
root=$PWD
uv=$root/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$uv" build --quiet --wheel --out-dir "$work"
wheel=$(ls "$work"/*.whl)

certificate_tests="tests/auth/test_certificates.py tests/auth/test_certificate_rules.py tests/http/test_sign_in.py"
# Together these use every dependency.
sample="tests/api/test_bodies.py tests/api/test_custom_resources.py tests/api/test_discovery.py tests/api/test_formats.py
tests/api/test_lists.py tests/api/test_webhooks.py tests/controllers/test_credentials.py
tests/storage/test_two_servers.py $certificate_tests"
runners="pytest pytest-asyncio pytest-timeout pytest-xdist httpx"

run_sample() {
    # shellcheck disable=SC2086
    "$uv" pip install --quiet --python "$1" --constraint requirements.lock $runners
    # Old libraries use what is deprecated in each other, which is not this project's to mend.
    # shellcheck disable=SC2086
    "$1/bin/python" -m pytest -q -n 2 -W ignore::DeprecationWarning $sample
}

echo "The oldest dependencies"
"$uv" venv --quiet --python .venv/bin/python "$work/oldest"
"$uv" pip install --quiet --python "$work/oldest" --resolution lowest-direct --requirement pyproject.toml "$wheel"
run_sample "$work/oldest"

for version in 6.2.5 7.3.2; do
    echo "pytest $version"
    "$uv" pip uninstall --quiet --python "$work/oldest" pytest-asyncio pytest-timeout pytest-xdist anyio pluggy
    "$uv" pip install --quiet --python "$work/oldest" "pytest==$version" "pluggy==1.0.0"
    cp -R tests/versions/suite "$work/suite-$version"
    (cd "$work/suite-$version" && "$work/oldest/bin/python" -m pytest -q)
done

echo "pytest-kubernetes"
"$uv" pip install --quiet --python .venv/bin/python --target "$work/plugin" --no-deps pytest-kubernetes==0.9.0
PATH=${KUBE_BIN:+$KUBE_BIN:}$root/.tools/bin:$PATH PYTHONPATH=$work/plugin \
    .venv/bin/python -m pytest -q -p no:asyncio -p no:cacheprovider examples/pytest-kubernetes

echo "An OpenSSL that compresses certificates"
python=.venv/bin/python
if ! "$python" -m tests.versions.compresses_certificates && [ -e /usr/share/keyrings/debian-archive-keyring.gpg ]; then
    sh tests/versions/with_debian_openssl.sh .venv .run/debian-openssl
    python=.venv/bin/python-debian
fi
if "$python" -m tests.versions.compresses_certificates; then
    # shellcheck disable=SC2086
    "$python" -m pytest -q $certificate_tests
else
    echo "Skipped: run this on Debian, or with a Python whose OpenSSL is 3.2 or later and has zlib, zstd or brotli."
    [ -z "${CI:-}" ]
fi

echo "The newest Python"
python=${NEWEST_PYTHON:-$root/.run/newest-python/bin/python}
if [ ! -x "$python" ]; then
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Skipped: name one in NEWEST_PYTHON, or install micromamba."
        [ -z "${CI:-}" ]
        exit
    fi
    "$installer" create --yes --quiet --prefix "$root/.run/newest-python" --override-channels -c conda-forge python
fi
"$python" --version
"$uv" venv --quiet --python "$python" "$work/newest"
"$uv" pip install --quiet --python "$work/newest" "$wheel"
run_sample "$work/newest"
