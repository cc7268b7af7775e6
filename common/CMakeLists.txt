configure_file(version.h.in version.h)

add_library(kiln_common STATIC
  allowed_passes.cc descriptor.cc files.cc ir_format.cc paths.cc pattern.cc policy.cc ptxas_flags.cc
  spawn.cc text.cc tokens.cc)
target_link_libraries(kiln_common PUBLIC kiln_proto)
