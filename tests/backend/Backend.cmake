# The table of op cases is compiled once, and linked into backend_tests and into its sanitized twin.
file(GLOB op_cases CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/ops/*.cpp)
add_library(limn_op_table OBJECT ${op_cases})
limn_unity(limn_op_table)
target_link_libraries(limn_op_table PUBLIC limn_test_support limn_cpu)
target_include_directories(limn_op_table PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_compile_options(limn_op_table PRIVATE -O0)

limn_test(backend USES cpu op_table LINKS DNNL::dnnl OpenMP::OpenMP_CXX)
target_include_directories(backend_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/src)

# Modules that the loader must refuse. The incomplete one needs a library that it will not find.
set(modules ${CMAKE_CURRENT_LIST_DIR}/modules)
add_library(limn_outdated_module MODULE ${modules}/outdated.c)
add_library(limn_unrelated_module MODULE ${modules}/unrelated.c)
add_library(limn_incomplete_module MODULE ${modules}/outdated.c)
add_library(limn_hidden SHARED ${modules}/unrelated.c)
target_link_libraries(limn_incomplete_module PRIVATE -Wl,--no-as-needed limn_hidden)
set_target_properties(limn_incomplete_module PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(backend_tests limn_outdated_module limn_unrelated_module limn_incomplete_module)

# The same for each of NVIDIA's, in a version that no machine has.
foreach(name cudart cublasLt cudnn)
  add_library(limn_future_${name} SHARED ${modules}/unrelated.c)
  set_target_properties(limn_future_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION 99
                        LIBRARY_OUTPUT_DIRECTORY future)
  add_library(limn_needs_${name} MODULE ${modules}/outdated.c)
  target_link_libraries(limn_needs_${name} PRIVATE -Wl,--no-as-needed limn_future_${name})
  set_target_properties(limn_needs_${name} PROPERTIES SKIP_BUILD_RPATH ON)
  add_dependencies(backend_tests limn_needs_${name})
endforeach()

if(LIMN_HAS_CUDA)
  add_executable(backend_sanitized_tests ${CMAKE_CURRENT_LIST_DIR}/sanitized/op_table_test.cpp)
  target_link_libraries(backend_sanitized_tests PRIVATE limn_op_table)
  target_link_options(backend_sanitized_tests PRIVATE ${limn_sanitizers})
  add_dependencies(backend_sanitized_tests limn_cuda_sanitized)
  # One process for the whole table, as starting cuDNN under the sanitizers is slow.
  add_test(NAME Sanitized/OpTest COMMAND backend_sanitized_tests)
endif()
