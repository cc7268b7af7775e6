# CPack runs this once it has staged the files. The Debian package holds every library but glibc, so
# it depends only on the newest version of glibc that one of its files asks for. dpkg-shlibdeps is
# not used, because it takes the libraries in lib/kiln for Debian's own and depends on those.
if(CPACK_GENERATOR STREQUAL DEB)
  set(staged ${CPACK_TEMPORARY_DIRECTORY}/usr)
  file(GLOB_RECURSE binaries ${staged}/bin/* ${staged}/lib/*.so*)
  execute_process(COMMAND objdump --private-headers ${binaries} OUTPUT_VARIABLE headers
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "GLIBC_[0-9.]+" versions "${headers}")
  list(SORT versions COMPARE NATURAL)
  list(POP_BACK versions newest)
  string(REPLACE GLIBC_ "" newest ${newest})
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${newest})")
endif()
