# CPack reads this once for each kind of package.
set(CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_LIMN_BUILD} limn program /)

if(CPACK_GENERATOR STREQUAL "TGZ")
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_LIMN_BUILD} limn libraries /)
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/ReplaceJbig.cmake)
elseif(CPACK_GENERATOR STREQUAL "DEB")
  # Only the program's needs. CPack's own search would make MPI and CUDA requirements too.
  set(work ${CPACK_PACKAGE_DIRECTORY}/_CPack_Packages/depends)
  file(WRITE ${work}/debian/control "")
  execute_process(COMMAND dpkg-shlibdeps -O ${CPACK_LIMN_BUILD}/limn WORKING_DIRECTORY ${work}
                  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
  # limn opens it at run time, for HEIC and AVIF.
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libheif1")
endif()
