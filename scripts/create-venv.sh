#!/bin/sh
# Creates .venv with the Python of .python-version. If that Python is missing, it is installed under .tools.
set -eu
version=$(cat .python-version)

if "python$version" -c 'import ensurepip' 2>/dev/null; then
    python="python$version"
elif command -v micromamba >/dev/null; then
    echo "Installing Python $version from conda-forge into .tools/python"
    micromamba create --yes --quiet --prefix "$PWD/.tools/python" --channel conda-forge "python=$version"
    python=.tools/python/bin/python
else
    echo "Installing uv into .tools/uv, and with it Python $version into .tools/python"
    python3 -c 'import ensurepip' 2>/dev/null || scripts/install-system-packages.sh python3-venv
    python3 -m venv .tools/uv
    .tools/uv/bin/pip install --quiet uv
    export UV_PYTHON_INSTALL_DIR="$PWD/.tools/python"
    .tools/uv/bin/uv python install --no-bin "$version"
    python=$(.tools/uv/bin/uv python find --managed-python "$version")
fi
echo "Creating .venv with $python"
"$python" -m venv .venv
