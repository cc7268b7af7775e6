add_executable(client_test client_test.cc)
target_link_libraries(client_test PRIVATE kiln_cli kiln_static_grpc GTest::gmock_main)
target_link_options(client_test PRIVATE -fuse-ld=lld)
add_test(NAME unit.client COMMAND client_test)
