add_executable(compiler_test hooks_test.cc text_test.cc)
target_link_libraries(compiler_test PRIVATE kiln_compiler kiln_static_llvm GTest::gmock
  GTest::gtest_main kiln_static_grpc)
add_test(NAME unit.compiler COMMAND compiler_test)
