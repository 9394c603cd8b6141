# cuDNN, for machines that have none for CUDA 13.
channels:
  - conda-forge
dependencies:
  - cuda-version=13.2
  - libcudnn-dev=9
