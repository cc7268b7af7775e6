# MLIR's symbols are left to the program that loads the plugin, so that there is one
# MLIR in the process and the package does not depend on it. gRPC is the shared one,
# as Debian's static archives are not position-independent.
find_package(MLIR 22.1 REQUIRED CONFIG PATHS /usr/lib/llvm-22)

add_library(kiln_plugin MODULE plugin.cc)
target_include_directories(kiln_plugin SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(kiln_plugin PRIVATE kiln_client ${GRPC_LIBRARIES})
target_link_options(kiln_plugin PRIVATE -fuse-ld=lld LINKER:--as-needed,--gc-sections
  LINKER:--exclude-libs,ALL)
# As for kilnd, an RPATH lets the libraries in lib/kiln find each other.
target_link_options(kiln_plugin PRIVATE LINKER:--disable-new-dtags)
set_target_properties(kiln_plugin PROPERTIES OUTPUT_NAME KilnPlugin
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/kiln"
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
