cmake_minimum_required(VERSION 3.22)
project(limn VERSION 0.1.0 DESCRIPTION "An image-captioning trainer" LANGUAGES C CXX)

set(LIMN_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO (if a toolkit is found), ON or OFF")
option(LIMN_TESTS "Build the tests and the emulated CUDA module" OFF)
option(LIMN_FUZZ "Build limn_fuzzer, with clang and its sanitizers" OFF)
option(LIMN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The CUDA module links the same static libraries as the program.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

if(LIMN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_executable(limn_fuzzer tests/fuzz/targets.cpp tests/fuzz/libfuzzer/entry.cpp)
  target_link_libraries(limn_fuzzer PRIVATE limn_train -fsanitize=fuzzer,address,undefined)
endif()

add_subdirectory(src)
include(cmake/Cuda.cmake)
if(LIMN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
