#!/usr/bin/env bash
# Runs tests against CPU kernels built with AddressSanitizer (gcc on Linux), in a copy of the checkout.
# Usage: csrc/sanitize.sh [pytest arguments, by default tests/ops], or csrc/sanitize.sh --build-only
# T2SFAST_ASAN_DIRECTORY keeps the copy and its build for a later run.
set -euo pipefail
cd "$(dirname "$0")/.."
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
work_directory=${T2SFAST_ASAN_DIRECTORY:-$temporary_directory}
mkdir -p "$work_directory"
cp -a CMakeLists.txt pyproject.toml csrc kernels t2sfast tests "$work_directory"
cd "$work_directory"

cmake -B build -GNinja -DPython_EXECUTABLE="$(command -v python)" -DCMAKE_INSTALL_PREFIX=. \
  -DT2SFAST_ASAN=ON -DT2SFAST_CUDA=OFF
cmake --build build --target install
[[ ${1:-} == --build-only ]] && exit 0

# Python is not instrumented, so libasan must be preloaded. It needs libstdc++ preloaded too, to intercept exceptions.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
  python -m pytest --capture=sys "${@:-tests/ops}"
