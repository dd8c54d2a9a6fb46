#!/bin/sh
# with_debian_openssl.sh VENV FOLDER
# Writes VENV/bin/python-debian, which runs that Python on Debian 13's OpenSSL, as our Docker image does.
# That build compresses certificates (RFC 8879), and conda-forge's does not. It is unpacked in FOLDER, and not installed.
set -eu
venv=$(cd "$1" && pwd)
mkdir -p "$2/lists/partial" "$2/cache/archives/partial"
cd "$2"

if [ ! -d unpacked ]; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
    apt() {
        apt-get -qq -o "Dir::Etc::sourcelist=$PWD/sources.list" -o Dir::Etc::sourceparts=- \
            -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" -o "APT::Sandbox::User=$(id -un)" "$@"
    }
    apt update
    # This OpenSSL needs a C library of its own age.
    apt download libssl3t64 libc6 libzstd1 zlib1g
    for package in *.deb; do dpkg -x "$package" unpacking; done
    mv unpacking unpacked
fi

libraries=$(dirname "$PWD"/unpacked/usr/lib/*/libssl.so.3)
# With --argv0, sys.executable is this script, so the servers that tests start get the same libraries.
cat >"$venv/bin/python-debian" <<SCRIPT
#!/bin/sh
exec "$(ls "$libraries"/ld-linux*)" --argv0 "\$0" --library-path "$libraries" "$venv/bin/python" "\$@"
SCRIPT
chmod +x "$venv/bin/python-debian"
