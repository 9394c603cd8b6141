# The Python of the JAX baseline. benchmarks/baselines/in_jax/requirements.txt has its packages.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
