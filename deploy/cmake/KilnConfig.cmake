# find_package(Kiln) gives the programs Kiln::kiln and Kiln::kilnd, kiln_add_kernels(),
# Kiln_PROTO_DIR, and the library Kiln::client. Only the library needs gRPC's development
# files; ask for `COMPONENTS client` to have their absence reported.
if(CMAKE_VERSION VERSION_LESS 3.25)
  set(Kiln_FOUND FALSE)
  set(Kiln_NOT_FOUND_MESSAGE "Kiln needs CMake 3.25 or newer")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/KilnPrograms.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/KilnKernels.cmake)
cmake_path(SET Kiln_PROTO_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../share/kiln/proto)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND AND CMAKE_CXX_COMPILER_LOADED AND NOT TARGET Kiln::runtime)
  # pkg_check_modules is not used, because it takes about a minute with Debian 13's Abseil.
  block()
    execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --cflags --libs grpc++ protobuf re2 absl_statusor
      OUTPUT_VARIABLE flags RESULT_VARIABLE failed ERROR_QUIET)
    if(NOT failed)
      separate_arguments(libraries UNIX_COMMAND "${flags}")
      set(options ${libraries})
      list(FILTER options INCLUDE REGEX "^-[DI]")
      list(FILTER libraries EXCLUDE REGEX "^-[DI]")
      add_library(Kiln::runtime INTERFACE IMPORTED)
      target_compile_options(Kiln::runtime INTERFACE ${options})
      target_link_libraries(Kiln::runtime INTERFACE ${libraries})
    endif()
  endblock()
endif()
set(Kiln_client_FOUND FALSE)
if(TARGET Kiln::runtime)
  include(${CMAKE_CURRENT_LIST_DIR}/KilnLibraries.cmake)
  set(Kiln_client_FOUND TRUE)
endif()

foreach(_kiln_component IN LISTS Kiln_FIND_COMPONENTS)
  if(Kiln_FIND_REQUIRED_${_kiln_component} AND NOT Kiln_${_kiln_component}_FOUND)
    set(Kiln_FOUND FALSE)
    string(CONCAT Kiln_NOT_FOUND_MESSAGE "Kiln's only component is `client`, which needs a C++ "
      "project and the packages pkg-config, libgrpc++-dev, libprotobuf-dev and libre2-dev")
  endif()
endforeach()
