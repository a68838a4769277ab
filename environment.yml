# Everything that builds, tests and lints the project. ./dev creates it on first use.
name: et_replay
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx=14.4
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  # Libraries. LibTorch brings protobuf and protoc.
  - libtorch=2.13.0=cpu_mkl*
  - nlohmann_json=3.12
  - libboost-headers=1.91
  - cli11=2.7
  - fmt=12.1
  - zlib=1.3
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  # The Python package, its tests and fresh jobs
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - nanobind=2.12
  - pytest=9.1
  - pytest-xdist=3.8
  # Launcher tests
  - openmpi=5.0
  # Linters and coverage
  - clang=22.1
  - clang-tools=22.1
  - lcov=1.16
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
  - actionlint=1.7
