# Clang and libFuzzer, for scripts/fuzz.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1
  - compiler-rt=22.1
