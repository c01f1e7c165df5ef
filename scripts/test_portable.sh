#!/usr/bin/env bash
# Builds the back end and the model for aarch64, without the Linux-only calls of src/base/system.cpp,
# and runs their tests under QEMU. So it checks NEON and the fallbacks that other systems would use.
# It needs no aarch64 packages: fmt is used as headers, and GoogleTest is built from its source.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly OUT=build-arm GTEST=/usr/src/googletest
mkdir -p "$OUT/include"
ln -sfn /usr/include/fmt "$OUT/include/fmt"

# compile NAME FLAGS FILE... makes one object of the files.
compile() {
  printf '#include "%s"\n' "${@:3}" >"$OUT/$1.cpp"
  # shellcheck disable=SC2086
  aarch64-linux-gnu-g++ -std=c++20 -ffp-contract=off -fno-math-errno -DFMT_HEADER_ONLY $2 \
    -I. -Isrc -Iinclude -Itests -I"$OUT/include" \
    -I$GTEST/google{test,mock} -I$GTEST/google{test,mock}/include -c "$OUT/$1.cpp" -o "$OUT/$1.o"
}

compile neon -O2 src/backend/cpu/neon/kernels.cpp &
neon=$!
compile reference -O1 src/backend/cpu/reference/kernels.cpp
# Without Linux to ask, an instruction counts as present where the compiler is told so.
compile base "-O1 -U__linux__ -march=armv8.2-a+dotprod+i8mm" src/base/*.cpp \
  src/support/{files,mapped_file}.cpp
compile backend -O1 src/backend/*.cpp src/backend/cpu/*.cpp
compile model "-O0 -ffunction-sections" src/model/*.cpp src/model/layers/*.cpp \
  src/formats/{checkpoint,tensor_source}.cpp
compile gtest -O0 $GTEST/googletest/src/gtest{-all,_main}.cc $GTEST/googlemock/src/gmock-all.cc
compile backend_tests -Og tests/backend/*_test.cpp
compile model_tests -O0 tests/model/*_test.cpp tests/base/system_test.cpp
wait $neon

# The linker drops the code that loads heads, which no test here calls, and which needs src/formats.
aarch64-linux-gnu-g++ "$OUT"/*.o -static -pthread -Wl,--gc-sections -o "$OUT/tests"
qemu-aarch64 -cpu max "$OUT/tests" --gtest_list_tests | grep /i8mm >/dev/null
# The fallback knows no affinity mask, and the reference is slow when emulated.
qemu-aarch64 -cpu max "$OUT/tests" --gtest_brief=1 --gtest_filter='-ThreadCount.*:*/reference'
