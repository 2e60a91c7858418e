# What every target of ours is compiled with.
add_library(limn_options INTERFACE)
target_include_directories(limn_options INTERFACE ${PROJECT_SOURCE_DIR}/include)
# Ops are structs filled by name, and leaving out an optional field is their normal use.
set(limn_warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# It suspects every lookup that takes a temporary key and returns a reference.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  list(APPEND limn_warnings -Wno-dangling-reference)
endif()
if(LIMN_WERROR)
  list(APPEND limn_warnings -Werror)
endif()
target_compile_options(limn_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${limn_warnings}>")

if(LIMN_SANITIZE)
  # Without optimisation this builds quickly. The CPU's kernels would then be too slow to test with,
  # so they are left as they are.
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(limn_options INTERFACE
    "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,limn_cpu>>:${sanitize};-O0;-g1>")
  target_link_options(limn_options INTERFACE ${sanitize})
endif()

# limn_unity(<target>...) compiles each target as one unit. Its files' private names must then differ.
function(limn_unity)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ${LIMN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# limn_library(<name> FOLDERS <dir>... [USES <name>...] [LINKS <target>...])
# Builds the folders' sources as limn_<name>. USES lists our own libraries, LINKS other people's,
# which stay private. The build fails if a file includes what these do not lead to.
function(limn_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;USES;LINKS" ${ARGN})
  list(TRANSFORM arg_FOLDERS PREPEND ${PROJECT_SOURCE_DIR}/)
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  list(TRANSFORM arg_USES PREPEND limn_)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(limn_${name} STATIC ${sources})
  limn_unity(limn_${name})
  target_link_libraries(limn_${name} PUBLIC limn_options ${arg_USES} PRIVATE fmt::fmt ${arg_LINKS})

  set(allowed ${name})
  foreach(used ${arg_USES})
    list(APPEND allowed ${${used}_allowed})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set(limn_${name}_allowed ${allowed} CACHE INTERNAL "")
  limn_check_includes(limn_${name} "${allowed}" ${arg_FOLDERS} ${PROJECT_SOURCE_DIR}/include/limn/${name})
endfunction()

# limn_check_includes(<target> <the folders of include/limn that it may use> <dir>...)
function(limn_check_includes target allowed)
  list(TRANSFORM ARGN APPEND /*)
  file(GLOB files CONFIGURE_DEPENDS LIST_DIRECTORIES false ${ARGN})
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_command(OUTPUT ${target}.checked DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DALLOWED=${allowed}" "-DFILES=${files}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${target}.checked
    COMMENT "Checking what ${target} includes")
  # As one of the target's sources, the check would hold its objects back until all that it uses is built.
  add_custom_target(${target}_includes DEPENDS ${target}.checked)
  add_dependencies(${target} ${target}_includes)
endfunction()

# limn_module(<target> <file name> <version script> <source>...)
# A library that limn opens at run time. It exports only its entry points, and finds what it was linked with.
function(limn_module target name exports)
  add_library(${target} MODULE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS ${exports}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# limn_digest(<variable> <header>...)
# The program and a module pass C++ objects to each other, so they must have been built from the same
# headers. A digest cannot be forgotten, as a version number can.
function(limn_digest variable)
  set(digest "")
  foreach(header ${ARGN})
    file(READ ${PROJECT_SOURCE_DIR}/${header} text)
    string(SHA1 digest "${digest}${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endforeach()
  string(SUBSTRING ${digest} 0 12 digest)
  set(${variable} ${digest} PARENT_SCOPE)
endfunction()
