# shellcheck shell=bash
# Sourced by the scripts in the folder above.
set -euo pipefail

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd -P)
user_cache=${XDG_CACHE_HOME:-${HOME:-$root}/.cache}/tally

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Compilers and linkers split their own install path at spaces and commas, so a clone in such a path keeps
# its dependencies in the user's cache.
plain_path='^[[:alnum:]/._+@=~-]*$'
if [[ ! -e $root/.deps && ! $root =~ $plain_path ]]; then
  deps=$user_cache/deps-$(cksum <<<"$root" | cut -d' ' -f1)
  mkdir -p -- "$deps"
  ln -sfn -- "$deps" "$root/.deps"
fi
deps=$(realpath -m -- "$root/.deps")
[[ $deps =~ $plain_path ]] ||
  fail "compilers cannot be installed in '$deps'; make .deps a link to a folder with a plain path"

has_gpu=0
# shellcheck disable=SC2034
if [[ -e /dev/nvidiactl || -e /dev/dxg ]] && command -v nvidia-smi >/dev/null; then has_gpu=1; fi

# Ampere and Hopper as machine code, and PTX for later GPUs.
# shellcheck disable=SC2034
portable_cuda_architectures='80-real;90a-real;90-virtual'
