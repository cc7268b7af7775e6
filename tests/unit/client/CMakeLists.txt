add_executable(client_test client_test.cc)
target_link_libraries(client_test PRIVATE kiln_cli kiln_static_grpc GTest::gmock_main)
target_link_options(client_test PRIVATE -fuse-ld=lld)
add_test(NAME unit.client COMMAND client_test)

# Never built here: it gives clang-tidy the example's flags, and the header's installed name.
file(CONFIGURE OUTPUT include/kiln/client.h CONTENT "#include \"client/client.h\"\n")
add_library(client_example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/registers.cc)
target_include_directories(client_example PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
