# CPack runs this once it has staged the files. dpkg-shlibdeps must know that lib/kiln is part of
# the package, or it would make the package depend on Debian's copies of the same libraries.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CPACK_TEMPORARY_DIRECTORY}/usr/lib/kiln)
