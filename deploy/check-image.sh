#!/bin/bash
# Builds deploy/Dockerfile with buildah and trains a job in the image: sudo deploy/check-image.sh
# It needs no container engine and no image registry. The base image is a minimal Debian with this machine's
# Python 3.15 and CA certificates.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-system-packages.sh buildah debootstrap

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
buildah=(buildah --root "$scratch/storage" --runroot "$scratch/run" --storage-driver vfs)

container=$("${buildah[@]}" from scratch)
root=$("${buildah[@]}" mount "$container")
debootstrap --variant=minbase --include=ca-certificates,libsqlite3-0,libffi8,libreadline8,libexpat1 \
    "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root" >/dev/null
cp -a "$(python3.15 -c 'import sys; print(sys.base_prefix)')/." "$root/usr/local"
ln -sf python3.15 "$root/usr/local/bin/python"
ldconfig -r "$root"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
"${buildah[@]}" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt \
    "$container"
"${buildah[@]}" commit --quiet --rm "$container" localhost/python-base

"${buildah[@]}" build --isolation chroot --pull-never --build-arg BASE_IMAGE=localhost/python-base \
    --file deploy/Dockerfile --tag localhost/rasidnet .

container=$("${buildah[@]}" from --pull-never localhost/rasidnet)
"${buildah[@]}" run --isolation chroot "$container" -- \
    sh -c 'test "$(id -u)" != 0 && rasidnet run gabor --method hybrid --seeds 20' 2>&1 |
    tee "$scratch/output"
if grep -q Compiling "$scratch/output"; then
    echo "Expected the image to hold compiled kernels." >&2
    exit 1
fi
echo "The image trains as a non-root user, with no compilation."
