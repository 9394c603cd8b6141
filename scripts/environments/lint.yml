# The tools of scripts/lint.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1  # Has the built-in headers that clang-tidy needs.
  - ruff=0.16
  - mypy=2.3
  - shellcheck=0.11
