# Everything that building limn for the CPU needs, without root or apt. docs/install.md has the commands.
name: limn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - cli11
  - fmt
  - giflib
  - hdf5=*=nompi*
  - libcurl
  - libhwy
  - libjpeg-turbo
  - liblzf
  - libpng
  - libutf8proc
  - libwebp-base
  - nlohmann_json
  - onednn=*=omp*
  - openmpi
  - openssl
  - spdlog
  - tomlplusplus
  - xxhash
  - zlib
