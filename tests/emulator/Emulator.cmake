# The CUDA back end on doubles of the runtime, cuBLASLt and cuDNN's execution. See docs/cuda.md.
# The NCCL double is used once LIMN_NCCL_LIBRARY names the emulated module too. The tests in this
# folder plant races and misuses, to check that the doubles expose them.
if(NOT LIMN_HAS_CUDA)
  return()
endif()
find_package(Boost CONFIG REQUIRED COMPONENTS context)

# In this folder only, the kernels are plain C++.
set_source_files_properties(${limn_cuda_kernel_sources} PROPERTIES LANGUAGE CXX)

add_library(limn_emulator_options INTERFACE)
target_include_directories(limn_emulator_options INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include
                           ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_compile_options(limn_emulator_options INTERFACE -fno-strict-aliasing -Wno-unknown-pragmas
                                                       -fno-semantic-interposition)
target_link_libraries(limn_emulator_options INTERFACE limn_cuda_options nvidia::cublasLt
                                                      nvidia::cudnn Boost::context ${CMAKE_DL_LIBS})
target_link_options(limn_emulator_options INTERFACE LINKER:--wrap=cudnnBackendSetAttribute
                                                    LINKER:--wrap=cudnnBackendDestroyDescriptor
                                                    LINKER:--wrap=cudnnGetVersion)

# The doubles check their own ranges, so only these are built again with the sanitizers.
set(instrumented ${limn_cuda_kernel_sources} ${CMAKE_CURRENT_LIST_DIR}/doubles/fibre.cpp
                 ${CMAKE_CURRENT_LIST_DIR}/doubles/memory.cpp)
file(GLOB doubles CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/doubles/*.cpp)
list(REMOVE_ITEM doubles ${instrumented})

add_library(limn_emulator_doubles OBJECT ${doubles})
limn_unity(limn_emulator_doubles)
target_link_libraries(limn_emulator_doubles PUBLIC limn_emulator_options
                                            PRIVATE nlohmann_json::nlohmann_json)
add_library(limn_emulated_driver MODULE ${CMAKE_CURRENT_LIST_DIR}/driver/driver.c)
target_link_options(limn_emulated_driver PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(limn_emulated_driver PROPERTIES OUTPUT_NAME limn-driver-emulated)

add_library(limn_emulated_kernels OBJECT ${instrumented})
target_link_libraries(limn_emulated_kernels PUBLIC limn_emulator_options)

# The host code is the very objects that go into the real module.
set(emulated_parts limn_cuda_host limn_emulated_kernels limn_emulator_doubles)
limn_cuda_module(limn_cuda_emulated limn-cuda-emulated)
target_link_libraries(limn_cuda_emulated PRIVATE ${emulated_parts})

set(limn_sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
limn_cuda_module(limn_cuda_sanitized limn-cuda-sanitized ${instrumented} ${limn_cuda_host_sources})
target_link_libraries(limn_cuda_sanitized PRIVATE limn_emulator_doubles)
limn_unity(limn_cuda_sanitized limn_emulated_kernels)
target_compile_options(limn_cuda_sanitized PRIVATE ${limn_sanitizers} -O1 -g1)
target_link_options(limn_cuda_sanitized PRIVATE ${limn_sanitizers})

set_property(SOURCE support/backends.cpp APPEND PROPERTY COMPILE_DEFINITIONS LIMN_HAS_CUDA)
if(limn_nccl_include)
  set_property(SOURCE support/backends.cpp APPEND PROPERTY COMPILE_DEFINITIONS LIMN_HAS_NCCL)
endif()
add_dependencies(limn_test_support limn_cuda limn_cuda_emulated)

limn_test(emulator LINKS ${emulated_parts})
foreach(user limn_cuda_emulated limn_cuda_sanitized emulator_tests)
  add_dependencies(${user} limn_emulated_driver)
endforeach()
