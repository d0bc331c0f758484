#!/usr/bin/env bash
# Builds the @tensorflow/tfjs-node-gpu binding on conda-forge's libtensorflow for CPUs, for machines where the
# package cannot download its own. Run it where fedloom is installed, and again after each `npm ci`.
#
# Usage: build-tfjs-native.sh [FOLDER_FOR_LIBTENSORFLOW]
# Needs Linux on x64, g++, make, python3, and micromamba unless that folder already holds the library.
set -euo pipefail

# The nearest that conda-forge has to 2.9.1, for which the binding was written.
tensorflow=2.8.0
prefix=$(realpath -m "${1:-${XDG_CACHE_HOME:-$HOME/.cache}/libtensorflow-$tensorflow}")
package=$PWD/node_modules/@tensorflow/tfjs-node-gpu

fail() {
  echo "build-tfjs-native: $1" >&2
  exit 1
}
need() {
  command -v "$1" >/dev/null || fail "$1 is missing. Install it, and run this again."
}

[ "$(uname -sm)" = "Linux x86_64" ] || fail "this works only on Linux on x64."
for program in node npm g++ make python3; do need "$program"; done
[ -d node_modules/@tensorflow/tfjs ] || fail "no TensorFlow.js in $PWD/node_modules. Run \`npm ci\` here first."

if [ ! -e "$prefix/lib/libtensorflow.so" ]; then
  need micromamba
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "libtensorflow=$tensorflow=cpu*"
fi

# npm drops an optional package whose download failed. The binding must match the installed TensorFlow.js.
if [ ! -d "$package" ]; then
  version=$(node -p 'require("@tensorflow/tfjs/package.json").version')
  npm install --no-save --save-optional --ignore-scripts --no-audit --no-fund "@tensorflow/tfjs-node-gpu@$version"
fi

# The binding looks in deps/ for headers and libraries, at run time too.
rm -rf "$package/deps"
ln -s "$prefix" "$package/deps"

# Node's own headers, where it has them, spare node-gyp a download.
node_root=$(node -p 'path.resolve(process.execPath, "../..")')
headers=()
[ -e "$node_root/include/node/node_api.h" ] && headers=(--nodedir="$node_root")
gyp=$(dirname "$(readlink -f "$(command -v npm)")")/../node_modules/node-gyp/bin/node-gyp.js
(
  cd "$package"
  node "$gyp" rebuild --loglevel=error --jobs=max "${headers[@]}" \
    --module_name=tfjs_binding --module_path="$package/lib/napi-v8" --napi_build_version=8
)

TF_CPP_MIN_LOG_LEVEL=2 node -e '
  util.isNullOrUndefined ??= (value) => value === null || value === undefined;
  util.isArray ??= Array.isArray;
  const tf = require("@tensorflow/tfjs-node-gpu");
  assert.equal(tf.getBackend(), "tensorflow");
  assert.equal(tf.grad((x) => x.square())(tf.scalar(3)).arraySync(), 6);
  console.log(`The binding works, on libtensorflow ${tf.backend().binding.TF_Version}.`);'
