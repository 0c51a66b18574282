#!/bin/sh
# Runs a test of warpwise_add_test: on the GPU if there is one, and otherwise, or with WARPWISE_SIMULATE=ON in the
# environment, under warpwise-check.
#
# usage: run_test.sh CHECKER [its options] -- PROGRAM [arguments]

has_gpu() {
  case ${CUDA_VISIBLE_DEVICES-all} in '' | -*) return 1 ;; esac
  nvidia-smi -L 2>/dev/null | grep -q '^GPU'
}

case ${WARPWISE_SIMULATE:-} in
  ON | on | 1) simulate=true ;;
  OFF | off | 0) simulate=false ;;
  '') if has_gpu; then simulate=false; else simulate=true; fi ;;
  *)
    echo "warpwise: WARPWISE_SIMULATE is ON or OFF, not '$WARPWISE_SIMULATE'" >&2
    exit 64
    ;;
esac

if ! $simulate; then
  while [ "$1" != -- ]; do shift; done
  shift
elif [ -z "$1" ]; then
  echo "warpwise: without a GPU this test needs warpwise-check. Put it on the PATH, and run cmake again" >&2
  exit 69
fi
exec "$@"
