# The Python that runs Atari games. datasets/environments/requirements.txt has its packages.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
