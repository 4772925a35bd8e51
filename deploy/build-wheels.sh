#!/bin/bash
# Makes a folder from which install.sh works with no network.
set -euo pipefail

usage="Usage: build-wheels.sh DIR [--arch aarch64|x86_64] [--train]
Write the installer and every wheel it needs into the new folder DIR.
  --arch   the gateway's \`uname -m\`; the default is this machine's
  --train  also the training libraries
Run it on Linux, with the gateway's version of Python; PYTHON names the interpreter."

source=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
out='' arch=$(uname -m) extra=''
newest_glibc=36 # 2.36, as in Debian 12

fail() { echo "error: $*" >&2 && exit 1; }

while [ $# -gt 0 ]; do
    case $1 in
    --arch) shift && arch=${1:-} ;;
    --train) extra=train ;;
    -h | --help) echo "$usage" && exit ;;
    -*) fail "unknown argument $1; see build-wheels.sh --help" ;;
    *) if [ -z "$out" ]; then out=$1; else fail "give one folder; see build-wheels.sh --help"; fi ;;
    esac
    shift
done
[ -n "$out" ] || fail "name the folder to write; see build-wheels.sh --help"
[ ! -e "$out" ] || fail "$out exists; name a new folder, so that no old wheel is mixed in"
[[ $arch =~ ^(aarch64|x86_64)$ ]] || fail "there are no wheels for '$arch'; use --arch aarch64 or x86_64"
"$python" -m pip --version >/dev/null 2>&1 || fail "$python has no pip; apt-get install python3-pip, or set PYTHON"

platforms=(--platform "manylinux2014_$arch")
for glibc in $(seq "$newest_glibc" -1 17); do platforms+=(--platform "manylinux_2_${glibc}_$arch"); done
pip=("$python" -m pip --quiet --disable-pip-version-check)
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')

mkdir -p "$out/wheels"
trap 'rm -rf "$out"' EXIT
"${pip[@]}" wheel --no-deps --wheel-dir "$out/wheels" "$source"
own=("$out"/wheels/station_edge-*.whl)
"${pip[@]}" download --only-binary :all: "${platforms[@]}" --dest "$out/wheels" "${own[0]}[plant${extra:+,$extra}]"
echo "$version $arch $extra" >"$out/wheels/built-for"
# A Compose folder in use holds passwords, and its images need a network anyway.
tar -C "$source" --dereference --exclude __pycache__ --exclude deploy/compose -c deploy systemd docs LICENSE | tar -C "$out" -x
trap - EXIT
echo "Wrote $out for Python $version on $arch. On the gateway, run its deploy/install.sh${extra:+ --train}"
