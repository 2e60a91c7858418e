# Everything here comes from the system's packages; scripts/build.sh installs them. Whatever is missing
# is reported at once, by the name of its Debian package.
set(limn_missing "")
macro(limn_need package variable)
  if(NOT ${variable})
    list(APPEND limn_missing ${package})
  endif()
endmacro()
macro(limn_find package name)
  find_package(${name} ${ARGN} QUIET)
  limn_need("${package}" ${name}_FOUND)
endmacro()
macro(limn_find_modules packages name)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  limn_need("${packages}" ${name}_FOUND)
endmacro()

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
limn_find(pkg-config PkgConfig)
limn_find(libcli11-dev CLI11)
limn_find(libcurl4-openssl-dev CURL 7.85)
# Debian's oneDNN requires OpenCL, which its package only recommends.
limn_find("libdnnl-dev;ocl-icd-opencl-dev" dnnl)
limn_find(libfmt-dev fmt)
limn_find(libgif-dev GIF)
limn_find(libhdf5-dev HDF5 COMPONENTS C)
limn_find(libhwy-dev hwy)
limn_find(libjpeg-dev JPEG)
limn_find(nlohmann-json3-dev nlohmann_json)
limn_find(libssl-dev OpenSSL COMPONENTS Crypto)
limn_find(libpng-dev PNG)
limn_find(libspdlog-dev spdlog)
limn_find(libtomlplusplus-dev tomlplusplus)
limn_find(zlib1g-dev ZLIB)
limn_find_modules(liblzf-dev lzf liblzf)
limn_find_modules("liblcms2-dev;libexif-dev;libtiff-dev" pictures lcms2 libexif libtiff-4>=4.5)
# Only its header is used, since the library is opened at run time.
limn_find_modules(libheif-dev heif libheif>=1.13)
limn_find_modules(libwebp-dev webp libwebp libwebpdemux)
limn_find_modules(libpcre2-dev pcre2 libpcre2-8)
limn_find_modules(libpugixml-dev pugixml pugixml)
limn_find_modules(libsentencepiece-dev sentencepiece sentencepiece)
limn_find_modules(libutf8proc-dev utf8proc libutf8proc)
limn_find_modules(libxxhash-dev xxhash libxxhash)
# protozero is only headers, and has no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
limn_need(libprotozero-dev PROTOZERO_INCLUDE_DIR)
if(SKBUILD)
  limn_find(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module)
  find_program(PATCHELF patchelf)
  limn_need(patchelf PATCHELF)
endif()

if(limn_missing)
  list(JOIN limn_missing " " limn_missing)
  message(FATAL_ERROR
    "limn needs some libraries that are missing or too old. On Debian 12 or later, install them with:\n"
    "  sudo apt-get install ${limn_missing} libcsv-dev\n"
    "Elsewhere, or without root, build inside the conda environment that limn's environment.yml lists.")
endif()

add_library(limn_protozero INTERFACE)
target_include_directories(limn_protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})

# libcsv is one file of C. Where the system lacks it, as conda-forge does, its makers' is built.
find_file(CSV_HEADER csv.h)
find_library(CSV_LIBRARY csv)
if(CSV_HEADER AND CSV_LIBRARY)
  # The header is copied, since all of /usr/include must not come before conda's compiler.
  configure_file(${CSV_HEADER} ${PROJECT_BINARY_DIR}/libcsv/csv.h COPYONLY)
  add_library(limn_csv INTERFACE)
  target_include_directories(limn_csv SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/libcsv)
  target_link_libraries(limn_csv INTERFACE ${CSV_LIBRARY})
else()
  include(FetchContent)
  FetchContent_Declare(libcsv GIT_REPOSITORY https://github.com/rgamble/libcsv.git
                       GIT_TAG 44f79cf45e17175c2549689e2a9d2784de568456 SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(libcsv)
  add_library(limn_csv STATIC ${libcsv_SOURCE_DIR}/libcsv.c)
  target_include_directories(limn_csv SYSTEM PUBLIC ${libcsv_SOURCE_DIR})
endif()

# The C library has iconv, but where GNU's is installed too, as by conda, its header renames the calls.
add_library(limn_iconv INTERFACE)
find_library(ICONV_LIBRARY iconv)
if(ICONV_LIBRARY)
  target_link_libraries(limn_iconv INTERFACE ${ICONV_LIBRARY})
endif()

# Our kernels keep vectors in arrays, so they need targets whose width is fixed. SSSE3 and the
# variants of AVX-512 would only lengthen the build.
add_library(limn_highway INTERFACE)
target_link_libraries(limn_highway INTERFACE hwy::hwy)
target_compile_definitions(limn_highway INTERFACE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
