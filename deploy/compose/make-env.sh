#!/bin/sh
# Writes .env beside this file, with a random password for each account that Compose names.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then
    echo "error: $PWD/.env exists, and the servers keep its passwords; delete it only with their volumes" >&2
    exit 1
fi
umask 077
grep -o '[$]{[A-Z_]*_PASSWORD' compose.yaml | cut -c3- | sort -u | while read -r name; do
    echo "$name=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "Wrote $PWD/.env"
