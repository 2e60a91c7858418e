# The Python module. pip builds it through pyproject.toml, and the package's folder is then the prefix
# of an installation that has the program and its libraries too.
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_limn NB_SUPPRESS_WARNINGS NB_DOMAIN limn src/python/module.cpp)
limn_check_includes(_limn "${limn_runtime_allowed}" ${PROJECT_SOURCE_DIR}/src/python)
target_link_libraries(_limn PRIVATE limn_runtime fmt::fmt)
target_compile_definitions(_limn PRIVATE LIMN_VERSION="${PROJECT_VERSION}")
# The module shares its process with other packages, so it exports none of limn's symbols.
target_link_options(_limn PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
set_target_properties(_limn PROPERTIES INSTALL_RPATH "$ORIGIN/${modules}" INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS _limn LIBRARY DESTINATION . COMPONENT python)
install(CODE "set(PATCHELF [[${PATCHELF}]])\nset(NO_JBIG [[$<TARGET_FILE:limn_no_jbig>]])" COMPONENT python)
install(SCRIPT cmake/RenameLibraries.cmake COMPONENT python)
