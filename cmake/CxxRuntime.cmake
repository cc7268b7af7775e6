# Puts the shared libstdc++ and libgcc_s that kilnd runs with into lib/kiln. They are those of
# cmake/deps/runtime.conda, which says why. A build without conda takes the system's, and so runs
# only where glibc is as new as the build machine's.
set(KILN_RUNTIME_DIR ${PROJECT_SOURCE_DIR}/.deps/runtime CACHE PATH
  "A conda environment holding the packages of cmake/deps/runtime.conda")

foreach(soname libstdc++.so.6 libgcc_s.so.1)
  string(MAKE_C_IDENTIFIER KILN_${soname} library)
  find_library(${library} ${soname} HINTS ${KILN_RUNTIME_DIR}/lib REQUIRED)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${${library}})
  # Most of conda-forge's files is debug information, which kilnd would hash at every start.
  execute_process(COMMAND ${CMAKE_STRIP} -o ${PROJECT_BINARY_DIR}/${soname} ${${library}}
    COMMAND_ERROR_IS_FATAL ANY)
  configure_file(${PROJECT_BINARY_DIR}/${soname} ${KILN_RESOURCE_DIR}/${soname} COPYONLY)
endforeach()
