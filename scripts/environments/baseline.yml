# The Python of the PyTorch baseline. benchmarks/baselines/requirements.txt has its packages.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - jemalloc=5.3
