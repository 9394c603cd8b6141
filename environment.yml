# Everything needed to build, test and benchmark Tally on the CPU. scripts/setup installs it into .deps/.
channels:
  - conda-forge
dependencies:
  - gxx=16.2
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - onednn=3.13.*=omp*
  # LLVM's OpenMP yields while it waits. GCC's spins, which costs far more than the core that another program takes.
  - _openmp_mutex=*=*_llvm
  - libhwy=1.4
  - eigen=5.0
  - zlib=1.3
  - libjpeg-turbo=3.2
  - libpng=1.6
  - pugixml=1.15
  - libsndfile=1.2
  - soxr=0.1
  - libsentencepiece=0.2
  - openmpi=5.0
  # For the copy of plotly.js that reports embed.
  - plotly=7.1
  - pkg-config=0.29
  - cli11=2.7
  - fmt=12.2
  - nlohmann_json=3.12
  - gtest=1.18
  - benchmark=1.9
