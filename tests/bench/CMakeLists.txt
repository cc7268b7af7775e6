add_executable(kiln_load load.cc)
target_link_libraries(kiln_load PRIVATE kiln_client kiln_static_grpc)
