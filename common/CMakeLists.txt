configure_file(version.h.in version.h)

add_library(kiln_common STATIC descriptor.cc files.cc paths.cc pattern.cc policy.cc text.cc)
target_link_libraries(kiln_common PUBLIC kiln_proto)
