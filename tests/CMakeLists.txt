find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(limn_test_support STATIC ${support_sources})
target_compile_options(limn_test_support PRIVATE -O1)
target_include_directories(limn_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(limn_test_support PUBLIC limn_process GTest::gmock GTest::gtest_main fmt::fmt
                                               limn_highway nlohmann_json::nlohmann_json)
target_compile_definitions(limn_test_support PRIVATE LIMN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                     LIMN_BINARY_DIR="${PROJECT_BINARY_DIR}")

# limn_test(<folder> [USES <name>...] [LINKS <target>...]) builds tests/<folder> as <folder>_tests.
function(limn_test folder)
  cmake_parse_arguments(arg "" "" "USES;LINKS" ${ARGN})
  list(TRANSFORM arg_USES PREPEND limn_)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  limn_unity(${folder}_tests)
  target_link_libraries(${folder}_tests PRIVATE limn_test_support ${arg_USES} ${arg_LINKS})
  # Tests spend their time in the code under test; optimising them would only slow the build.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 900)
endfunction()

limn_test(core USES core)
include(emulator/Emulator.cmake)
include(backend/Backend.cmake)
limn_test(nn USES nn cpu)
limn_test(text USES metrics)
limn_test(image USES image LINKS JPEG::JPEG PNG::PNG)
limn_test(weights USES weights)
limn_test(data USES data LINKS HDF5::HDF5)
limn_test(report USES report)
limn_test(scripts USES cpu)
# A test builds the example against an installation. Here it gets our warnings and the linter.
add_library(limn_example OBJECT ${PROJECT_SOURCE_DIR}/docs/example/caption.cpp)
target_link_libraries(limn_example PRIVATE limn_options)
limn_test(decoding USES decoding cpu)
limn_test(train USES train cpu)
limn_test(doctor USES doctor cpu)
limn_test(cli USES data weights cpu)
limn_test(fuzz USES train LINKS rapidcheck)
# The fuzzer is linked only under LIMN_FUZZ, but its entry is always compiled.
add_library(limn_fuzz_entry OBJECT fuzz/libfuzzer/entry.cpp)
target_link_libraries(limn_fuzz_entry PRIVATE limn_options)

# limn_pytest(<suite> <folder>) makes a test of each file there. scripts/test.sh makes the environment.
function(limn_pytest suite folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(file ${files})
    cmake_path(GET file STEM name)
    add_test(NAME ${suite}.${name}
             COMMAND sh -c "test -x \"$0\" || exit 77; exec \"$0\" -q -rs -p no:cacheprovider \"$1\""
                     ${PROJECT_BINARY_DIR}/test-venv/bin/pytest ${file})
    set_tests_properties(${suite}.${name} PROPERTIES TIMEOUT 1500 SKIP_RETURN_CODE 77
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
      ENVIRONMENT "LIMN=$<TARGET_FILE:limn>;PYTHONDONTWRITEBYTECODE=1")
  endforeach()
endfunction()

limn_pytest(Peers peers)
limn_pytest(Python python)

# NVML's double, under the real one's name, for the tests of limn doctor.
add_library(limn_nvml_double MODULE doctor/doubles/nvml.cpp)
target_link_libraries(limn_nvml_double PRIVATE limn_options)
set_target_properties(limn_nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY nvml)
add_dependencies(cli_tests limn_nvml_double)
