# The CUDA toolkit, for machines that have no version 13 of their own.
channels:
  - conda-forge
dependencies:
  - cuda-version=13.2
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-driver-dev
  - cuda-cupti-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
