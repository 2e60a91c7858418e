# What is installed, and the two packages. Everything is found relative to the program, so an
# installation can be moved.
set(modules ${CMAKE_INSTALL_LIBDIR}/limn)
set(data ${CMAKE_INSTALL_DATADIR}/limn)
file(RELATIVE_PATH bin_to_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/limn)
file(RELATIVE_PATH bin_to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/limn)
set_property(SOURCE src/core/program.cpp DIRECTORY src APPEND PROPERTY COMPILE_DEFINITIONS
             LIMN_BIN_TO_MODULES="${bin_to_modules}" LIMN_BIN_TO_DATA="${bin_to_data}")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/data/recipes ${PROJECT_BINARY_DIR}/recipes SYMBOLIC)

# Unlike the newer kind of search path, this one serves the needs of the archive's libraries too.
target_link_options(limn PRIVATE LINKER:--disable-new-dtags)
set_target_properties(limn PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_modules}"
                                      INSTALL_RPATH_USE_LINK_PATH ON)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS limn RUNTIME_DEPENDENCY_SET libraries)
foreach(module limn_cuda limn_mpi)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION ${modules})
  endif()
endforeach()
install(DIRECTORY data/recipes DESTINATION ${data})
install(FILES data/completions/limn.bash RENAME limn
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES data/completions/limn.zsh RENAME _limn
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# The inference library, for find_package(limn). The two packages leave it out.
install(TARGETS limn_shared EXPORT limn LIBRARY COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT limn NAMESPACE limn:: FILE limn-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/limn COMPONENT development)
foreach(folder ${limn_runtime_allowed})
  if(EXISTS ${PROJECT_SOURCE_DIR}/include/limn/${folder})
    install(DIRECTORY include/limn/${folder} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/limn
            COMPONENT development)
  endif()
endforeach()

# For the .tar.gz. The C and C++ run times stay the machine's, which its driver and its MPI expect.
# Only a C++ run time that is not the system's, such as conda's newer one, has to come along.
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION ${modules} COMPONENT libraries EXCLUDE_FROM_ALL
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util)\\.so"
        POST_EXCLUDE_REGEXES "^(/usr)?/lib.*/lib(gcc_s|stdc\\+\\+)\\.so")

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME limn-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The limn project")
set(CPACK_PACKAGE_DESCRIPTION "Trains image captioners, translators and line readers on CPUs and NVIDIA GPUs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/Packages.cmake)
set(CPACK_LIMN_BUILD ${PROJECT_BINARY_DIR})
include(CPack)
