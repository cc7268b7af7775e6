cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A compile server for GPU code")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The client library also goes into shared objects, such as the MLIR plugin.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The build tree has the layout of an installation: bin/ beside lib/kiln/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(KILN_RESOURCE_DIR ${PROJECT_BINARY_DIR}/lib/kiln)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

option(KILN_BUILD_TESTS "Build the tests and the benchmark" ON)
# Debian's interpreter, which sees the packages of cmake/deps/*.apt.
set(KILN_PYTHON /usr/bin/python3 CACHE FILEPATH "The Python that packs the wheel and runs the tests")

add_compile_options(-Wall -Wextra -Wno-missing-designated-field-initializers
  -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR} ${PROJECT_BINARY_DIR}/proto)

include(Dependencies)
include(Toolkits)
include(CxxRuntime)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(client)
add_subdirectory(plugin)
add_subdirectory(server)
include(Install)
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
