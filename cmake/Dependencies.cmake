# Everything here comes from the system's packages; scripts/build.sh installs them.
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)

find_package(CLI11 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(dnnl REQUIRED)
find_package(fmt REQUIRED)
find_package(GIF REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(lzf REQUIRED IMPORTED_TARGET liblzf)
pkg_check_modules(pictures REQUIRED IMPORTED_TARGET lcms2 libexif libtiff-4>=4.5)
# Only its header is used, since the library is opened at run time.
pkg_check_modules(heif REQUIRED libheif>=1.13)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp libwebpdemux)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# protozero is only headers, and has no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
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
