# The compiler that nvcc hands its host code to. nvcc cannot read the standard library of GCC 16.
channels:
  - conda-forge
dependencies:
  - gxx=15.3
  - sysroot_linux-64=2.28
