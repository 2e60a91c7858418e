# The CUDA module, and what the program needs to know to load one.

limn_digest(limn_cuda_abi include/limn/backend/backend.h include/limn/backend/gpu.h
            include/limn/backend/ops.h include/limn/core/error.h include/limn/core/tensor.h
            src/backend/cuda_module.h)
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/backend/cuda_loader.cpp DIRECTORY src APPEND
             PROPERTY COMPILE_DEFINITIONS LIMN_CUDA_ABI="${limn_cuda_abi}")

set(LIMN_HAS_CUDA OFF)
string(TOUPPER "${LIMN_CUDA}" limn_cuda_choice)
if(LIMN_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake)
  limn_find_cuda()
else()
  set(limn_cuda_missing "LIMN_CUDA is OFF")
endif()

if(limn_cuda_missing)
  set(remedy "Run scripts/build.sh --with-cuda, or name a toolkit with -DCUDAToolkit_ROOT=<folder>.")
  if(LIMN_CUDA AND NOT limn_cuda_choice STREQUAL "AUTO")
    message(FATAL_ERROR "LIMN_CUDA is ON, but ${limn_cuda_missing}. ${remedy}")
  endif()
  string(REPEAT "*" 78 rule)
  message(NOTICE "${rule}\nBuilding WITHOUT CUDA: ${limn_cuda_missing}.\n"
                 "This limn will run on the CPU only. To use a GPU:\n${remedy}\n${rule}")
  return()
endif()
set(LIMN_HAS_CUDA ON)

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # A card runs the machine code of its own major version, so these cover Turing to Blackwell. The
  # driver compiles the PTX of 90 and 120 for any other.
  set(architectures 75-real 80-real 90)
  if(limn_cuda_version VERSION_LESS 13)
    list(PREPEND architectures 70-real)
  endif()
  if(limn_cuda_version VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
endif()
set(CMAKE_CUDA_STANDARD 17)  # CMake 3.25 cannot ask nvcc for C++20.
set(CMAKE_CUDA_EXTENSIONS OFF)
enable_language(CUDA)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # nvidia::cudart is linked instead.
message(STATUS "Building the CUDA module for ${CMAKE_CUDA_ARCHITECTURES}")

# What the back end's sources are compiled with, here and for the emulated modules.
add_library(limn_cuda_options INTERFACE)
target_include_directories(limn_cuda_options INTERFACE ${PROJECT_SOURCE_DIR}/kernels)
target_compile_definitions(limn_cuda_options INTERFACE LIMN_CUDA_ABI="${limn_cuda_abi}")
string(REPLACE ";" " " architecture_text "${CMAKE_CUDA_ARCHITECTURES}")
target_compile_definitions(limn_cuda_options INTERFACE
                           LIMN_CUDA_ARCHITECTURES="${architecture_text}")
target_link_libraries(limn_cuda_options INTERFACE limn_backend fmt::fmt ${CMAKE_DL_LIBS})
set(limn_nvidia_folders "")
foreach(library nvidia::cudart nvidia::cublasLt nvidia::cudnn)
  get_target_property(headers ${library} INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(limn_cuda_options SYSTEM INTERFACE ${headers})
  get_target_property(file ${library} IMPORTED_LOCATION)
  get_filename_component(folder ${file} DIRECTORY)
  list(APPEND limn_nvidia_folders ${folder})
endforeach()
list(REMOVE_DUPLICATES limn_nvidia_folders)

# Only the header: the library is opened when a second GPU needs it.
if(limn_nccl_include)
  target_include_directories(limn_cuda_options SYSTEM INTERFACE ${limn_nccl_include})
  target_compile_definitions(limn_cuda_options INTERFACE LIMN_HAS_NCCL)
  get_filename_component(folder ${limn_nccl_include}/../lib ABSOLUTE)
  if(EXISTS ${folder}/libnccl.so.2 AND NOT folder IN_LIST limn_nvidia_folders)
    list(APPEND limn_nvidia_folders ${folder})
  endif()
else()
  message(STATUS "Building without NCCL, so for one GPU a run (NCCL_ROOT may name its folder)")
endif()

# limn_cuda_module(<target> <file name> <source>...)
function(limn_cuda_module target name)
  limn_module(${target} ${name} ${PROJECT_SOURCE_DIR}/src/backend/cuda/exports.map ${ARGN})
  target_link_libraries(${target} PRIVATE limn_cuda_options)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${limn_nvidia_folders}")
endfunction()

file(GLOB limn_cuda_host_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cpp)
file(GLOB limn_cuda_kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)

add_library(limn_cuda_host OBJECT ${limn_cuda_host_sources})
limn_unity(limn_cuda_host)
target_link_libraries(limn_cuda_host PRIVATE limn_cuda_options)
# The kernels are compiled without src/ on their include path.
target_include_directories(limn_cuda_host PRIVATE ${PROJECT_SOURCE_DIR}/src)
limn_check_includes(limn_cuda_host "${limn_backend_allowed}" ${PROJECT_SOURCE_DIR}/src/backend/cuda
                    ${PROJECT_SOURCE_DIR}/kernels/cuda)

limn_cuda_module(limn_cuda limn-cuda ${limn_cuda_kernel_sources})
set(nvcc_options --expt-relaxed-constexpr -lineinfo -Xptxas=-warn-spills,-warn-lmem-usage)
if(LIMN_WERROR)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
target_compile_options(limn_cuda PRIVATE ${nvcc_options})
target_link_libraries(limn_cuda PRIVATE limn_cuda_host nvidia::cudart nvidia::cublasLt nvidia::cudnn)
set_target_properties(limn_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The module names the driver as its first dependency. Without a driver, loading it then fails
# before half a gigabyte of cuBLASLt is touched. An empty library lends the name at link time.
file(CONFIGURE OUTPUT driver_name/empty.c CONTENT "typedef int empty;\n")
add_library(limn_driver_name MODULE ${PROJECT_BINARY_DIR}/driver_name/empty.c)
target_link_options(limn_driver_name PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(limn_driver_name PROPERTIES LIBRARY_OUTPUT_DIRECTORY driver_name)
add_dependencies(limn_cuda limn_driver_name)
target_link_options(limn_cuda PRIVATE
                    LINKER:--push-state,--no-as-needed,$<TARGET_FILE:limn_driver_name>,--pop-state)
