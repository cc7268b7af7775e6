set(paths ROOT ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_DIR ${CMAKE_CURRENT_BINARY_DIR})

# The messages and the service stubs. Neither names the runtime that it needs:
# each program chooses static archives (kiln_static_grpc) or shared libraries.
add_library(kiln_proto STATIC)
kiln_generate_protos(kiln_proto ${paths} PROTOS kiln/v1/kiln.proto kiln/v1/policy.proto)

add_library(kiln_grpc STATIC)
kiln_generate_protos(kiln_grpc ${paths} GRPC PROTOS kiln/v1/kiln.proto)
target_link_libraries(kiln_grpc PUBLIC kiln_proto)
