#!/usr/bin/env bash
# Builds offline, then tests, sanitizes and times on a GPU. Exits non-zero if any part fails.
#
#   bash bench/gpu.sh [DIRECTORY [PART ...]]    parts: build tests sanitizer generate ops transforms
#
# Jobs compile and test in parallel under a shared lock. A benchmark acquires the lock exclusively before timing.
set -uo pipefail
log_directory=$(realpath -m "${1:-build/gpu-logs}")
parts=" ${*:2} "
cd "$(dirname "$0")/.." && mkdir -p "$log_directory" && : >"$log_directory/status" || exit 1
timeout_seconds=${T2SFAST_BENCH_SECONDS:-150} # for the build, a test run, or a benchmark's compilation
export T2SFAST_BENCH_SECONDS=$timeout_seconds T2SFAST_BENCH_LOCK=9 OMP_NUM_THREADS=1 PYTHONUNBUFFERED=1
export TORCHINDUCTOR_COMPILE_THREADS=1 PYTHONPATH="$PWD/build/gpu${PYTHONPATH:+:$PYTHONPATH}"
pytest=(python -m pytest -p no:cacheprovider --tb=short)

for part in $parts; do
  [[ " build tests sanitizer generate ops transforms " == *" $part "* ]] || { echo "unknown part: $part" && exit 2; }
done
is_selected() { [[ $parts == "  " || $parts == *" $1 "* ]]; }

# run_job NAME SECONDS LINES COMMAND...: writes NAME.log and prints its last LINES lines, or 12 more on failure.
run_job() {
  local name=$1 seconds=$2 line_count=$3 status=ok
  timeout -k 5 "$seconds" "${@:4}" >"$log_directory/$name.log" 2>&1 ||
    { status="FAILED ($?)" && line_count=$((line_count + 12)); }
  echo "$name: $status at $SECONDS s" | tee -a "$log_directory/status"
  tail -n "$line_count" "$log_directory/$name.log" | cut -c1-220
}

# Acquires the shared lock before forking, so that no benchmark gets the exclusive lock before this job has started.
start_job() {
  exec 9>"$log_directory/lock" && flock -s 9
  run_job "$@" &
  exec 9>&-
}

if is_selected build; then
  CUDAARCHS=native run_job build "$timeout_seconds" 0 python -m pip install --no-build-isolation --no-deps \
    --no-index --upgrade --ignore-requires-python --target build/gpu .
fi
# The install succeeds even if the CUDA module fails to build, and the tests of that module would then be skipped.
start_job device "$timeout_seconds" 1 python -c "
import torch, triton
from t2sfast.ops import native
assert not (error := native.cuda_problem()), error
print(torch.cuda.get_device_name(), 'torch', torch.__version__, 'triton', triton.__version__)"

if is_selected generate; then
  for workload in "bundled 16384" "paper 256" "bundled 1" "paper 1"; do
    start_job "generate-${workload/ /-}" $((timeout_seconds + 60)) 4 python -m bench.gpu.generate $workload
  done
fi
if is_selected ops; then
  start_job ops-many $((timeout_seconds + 60)) 4 python -m bench.gpu.ops \
    "bundled 8192x16" "bundled 2048x48" "bundled mixed"
  start_job ops-other $((timeout_seconds + 60)) 4 python -m bench.gpu.ops \
    "paper 256x480" "paper 2x480" "bundled 2x24"
fi
if is_selected tests; then
  xdist_options=()
  python -c "import xdist" 2>/dev/null && xdist_options=(-n 4)
  start_job tests-generate "$timeout_seconds" 1 "${pytest[@]}" -v "${xdist_options[@]}" tests/gpu \
    --ignore tests/gpu/test_transforms.py
  start_job tests-kernels "$timeout_seconds" 1 "${pytest[@]}" -v "${xdist_options[@]}" tests/kernels \
    --ignore tests/kernels/test_compilation.py
  start_job tests-transforms "$timeout_seconds" 1 "${pytest[@]}" -v tests/ops/test_transform_*.py -k cuda
  # Without xdist, because the largest of these tests need half of the GPU's memory.
  start_job tests-launches "$timeout_seconds" 1 "${pytest[@]}" -v tests/gpu/test_transforms.py
fi
if is_selected sanitizer; then
  # Without the caching allocator, each tensor is a separate allocation whose bounds memcheck can check.
  sanitizer=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --report-api-errors no)
  start_job memcheck "$timeout_seconds" 1 "${sanitizer[@]}" --tool memcheck python -m bench.gpu.run_all_kernels
  start_job racecheck "$timeout_seconds" 1 "${sanitizer[@]}" --tool racecheck python -m bench.gpu.run_all_kernels cuda
fi
wait
if is_selected transforms; then
  run_job transforms 60 20 "${pytest[@]}" -q --benchmark-disable bench/speed/test_transforms.py \
    -k "cuda and (short or 16m) and not 96s"
fi

echo "total: $SECONDS s; logs are in $log_directory"
! grep FAILED "$log_directory/status"
