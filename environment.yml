# Everything that building and testing limn for the CPU needs, without root or apt. scripts/build.sh
# installs it where apt cannot supply its packages. docs/install.md has the commands to do so by hand.
name: limn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  # Every nvcc since CUDA 12.0 accepts this version as its host compiler.
  - gxx=12
  - cmake
  # CMake fetches libcsv with it.
  - git
  - ninja
  - pkg-config
  - cli11
  - fmt
  - giflib
  - hdf5=*=nompi*
  - lcms2
  - libcurl
  - libexif
  - libheif
  - libhwy
  - libjpeg-turbo
  - liblzf
  - libpng
  - libsentencepiece
  - libtiff
  - libutf8proc
  - pcre2
  - libwebp-base
  - nlohmann_json
  - onednn=*=omp*
  - openmpi
  - openssl
  - protozero
  - pugixml
  # Older builds bring a copy of fmt that clashes with the one above.
  - spdlog>=1.12
  - tomlplusplus
  - xxhash
  - zlib
  # For the tests and the emulated CUDA module.
  - gmock
  - gtest
  - libboost-devel
  - rapidcheck
  # For the tests of the scripts and the packages, and for tests/peers.
  - curl
  - file
  - patchelf
  - pip
  - python=3.12
  - unzip
  - zip
