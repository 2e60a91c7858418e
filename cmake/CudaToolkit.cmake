# Finds nvcc, the CUDA runtime, cuBLASLt, cuDNN 9 and NCCL. FindCUDAToolkit knows nothing of cuDNN, and
# wants the unversioned library names that NVIDIA's wheels lack.

# Makes nvidia::<name> from a header and a library, which is looked for by its versioned name too.
function(limn_import_nvidia name header major)
  find_path(LIMN_${name}_INCLUDE ${header} HINTS ${ARGN} NO_CACHE
            PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  find_library(LIMN_${name}_LIBRARY NAMES lib${name}.so.${major} NAMES_PER_DIR HINTS ${ARGN} NO_CACHE
               PATH_SUFFIXES lib64 lib targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib)
  if(LIMN_${name}_INCLUDE AND LIMN_${name}_LIBRARY)
    add_library(nvidia::${name} SHARED IMPORTED)
    set_target_properties(nvidia::${name} PROPERTIES
                          IMPORTED_LOCATION ${LIMN_${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${LIMN_${name}_INCLUDE})
  endif()
endfunction()

# Sets CMAKE_CUDA_COMPILER, limn_cuda_version, the nvidia:: targets and perhaps limn_nccl_include, or
# says in limn_cuda_missing what is not there.
function(limn_find_cuda)
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE PATH_SUFFIXES bin
               HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT
               PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda)
  if(NOT nvcc)
    set(limn_cuda_missing "nvcc was not found" PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner)
  if(NOT banner MATCHES "release ([0-9]+)\\.([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(limn_cuda_missing "${nvcc} is not from CUDA 12 or later" PARENT_SCOPE)
    return()
  endif()
  set(major ${CMAKE_MATCH_1})
  set(limn_cuda_version ${major}.${CMAKE_MATCH_2} PARENT_SCOPE)

  file(REAL_PATH ${nvcc} real_nvcc)
  get_filename_component(toolkit ${real_nvcc}/../.. ABSOLUTE)
  set(roots ${CUDAToolkit_ROOT} ${toolkit})
  limn_import_nvidia(cudart cuda_runtime_api.h ${major} ${roots})
  limn_import_nvidia(cublasLt cublasLt.h ${major} ${roots})
  # Among NVIDIA's wheels, cuDNN lies beside the toolkit.
  limn_import_nvidia(cudnn cudnn_graph.h 9 ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${roots} ${toolkit}/../cudnn)
  find_path(nccl nccl.h HINTS ${NCCL_ROOT} ENV NCCL_ROOT ${roots} ${toolkit}/../nccl
            PATH_SUFFIXES include NO_CACHE)
  set(limn_nccl_include ${nccl} PARENT_SCOPE)
  if(NOT TARGET nvidia::cudart OR NOT TARGET nvidia::cublasLt)
    set(limn_cuda_missing "the toolkit in ${toolkit} lacks its runtime or cuBLASLt" PARENT_SCOPE)
    return()
  elseif(NOT TARGET nvidia::cudnn)
    set(limn_cuda_missing "cuDNN 9 was not found (CUDNN_ROOT may name its folder)" PARENT_SCOPE)
    return()
  endif()

  # nvcc links CMake's trial programs against lib64, which the wheels call lib.
  if(NOT EXISTS ${toolkit}/lib64)
    set(ENV{LIBRARY_PATH} "${toolkit}/lib:$ENV{LIBRARY_PATH}")
  endif()
  # enable_language cannot fail gently, so try the compiler first: it may refuse the host's.
  if(NOT CMAKE_CUDA_COMPILER)
    include(CheckLanguage)
    unset(CMAKE_CUDA_COMPILER CACHE)
    set(ENV{CUDACXX} ${real_nvcc})
    check_language(CUDA)
    if(NOT CMAKE_CUDA_COMPILER)
      set(limn_cuda_missing "${nvcc} cannot build a program (is g++ too new for it?)" PARENT_SCOPE)
    endif()
  endif()
endfunction()
