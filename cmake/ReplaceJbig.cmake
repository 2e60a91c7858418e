# CPack runs this on the archive's files before it packs them. libjbig is under the GPL, so a library
# that only reports its absence takes its place.
file(GLOB_RECURSE copies ${CPACK_TEMPORARY_DIRECTORY}/libjbig.so*)
foreach(copy ${copies})
  file(REMOVE ${copy})
  file(COPY_FILE ${CPACK_LIMN_BUILD}/liblimn_no_jbig.so ${copy})
endforeach()
