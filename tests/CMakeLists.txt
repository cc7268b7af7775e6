set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
find_package(GTest REQUIRED)
include(GoogleTest)

# The API's messages, for the tests that call the server directly.
file(GLOB api ${PROJECT_SOURCE_DIR}/proto/kiln/v1/*.proto)
set(python_dir ${CMAKE_CURRENT_BINARY_DIR}/python)
add_custom_command(OUTPUT ${python_dir}/kiln/v1/kiln_pb2.py
  COMMAND ${CMAKE_COMMAND} -E make_directory ${python_dir}
  COMMAND ${KILN_PROTOC} --python_out=${python_dir} -I${PROJECT_SOURCE_DIR}/proto ${api}
  DEPENDS ${api} VERBATIM)
add_custom_target(kiln_python_proto ALL DEPENDS ${python_dir}/kiln/v1/kiln_pb2.py)

# Each end-to-end file is one CTest test, so that files run side by side.
file(GLOB suites e2e/test_*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS e2e)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  string(REPLACE test_ e2e. name ${name})
  add_test(NAME ${name} COMMAND ${KILN_PYTHON} -B -m pytest ${suite}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# `./dev test --quick` leaves these suites out. The first list needs more than the packages of
# cmake/deps/test.apt and test.conda, and each suite of the second takes a minute or more.
set(needs_more bazel chart containers portability python_bindings triton)
set(slow bench determinism install numeric_amd numeric_nvidia pool sweep)
foreach(name IN LISTS needs_more slow)
  set_tests_properties(e2e.${name} PROPERTIES LABELS not_quick)
endforeach()

# The first four suites write gigabytes, which can stall other processes for seconds. The rest test
# deadlines that are shorter than that, so no two of these run at once.
foreach(name bazel containers install portability
    cache_tiers cli cli_connection division hook_waits locating pool service store_behaviour)
  set_tests_properties(e2e.${name} PROPERTIES RESOURCE_LOCK disk)
endforeach()

add_subdirectory(bench)
add_subdirectory(executor)
add_subdirectory(unit/client)
add_subdirectory(unit/compiler)
add_subdirectory(unit/server)
