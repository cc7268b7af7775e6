# Install rules and packages. The layout is fixed, not GNUInstallDirs', because the
# programs find each other and lib/kiln relative to themselves.
include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/Kiln)
set(licenses share/doc/kiln/licenses)

install(TARGETS kiln kilnd EXPORT KilnPrograms DESTINATION bin)
install(TARGETS kiln-ptxas DESTINATION bin)
install(TARGETS kiln_plugin DESTINATION lib OPTIONAL)
install(DIRECTORY ${KILN_RESOURCE_DIR} DESTINATION lib)
install(CODE "
  set(programs [[$<TARGET_FILE:kilnd>]])
  set(plugin [[$<TARGET_FILE:kiln_plugin>]])
  set(licenses ${licenses})")
install(SCRIPT cmake/BundleLibraries.cmake)

# The client library. KilnConfig.cmake finds the runtime that it needs.
foreach(name client common grpc proto)
  set_target_properties(kiln_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS kiln_${name} EXPORT KilnLibraries DESTINATION lib INCLUDES DESTINATION include)
endforeach()
target_link_libraries(kiln_proto INTERFACE $<INSTALL_INTERFACE:Kiln::runtime>)
target_compile_features(kiln_client INTERFACE cxx_std_20)
install(FILES client/client.h DESTINATION include/kiln)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/kiln DESTINATION include FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/kiln DESTINATION share/kiln/proto)

write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT KilnPrograms NAMESPACE Kiln:: DESTINATION ${package_dir})
install(EXPORT KilnLibraries NAMESPACE Kiln:: DESTINATION ${package_dir})
install(FILES deploy/cmake/KilnConfig.cmake deploy/cmake/KilnKernels.cmake
  ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake DESTINATION ${package_dir})
install(DIRECTORY deploy/bazel DESTINATION share/kiln)
install(FILES deploy/systemd/kilnd.service DESTINATION lib/systemd/system)

install(FILES client/completion/kiln.bash DESTINATION share/bash-completion/completions RENAME kiln)
install(FILES client/completion/_kiln DESTINATION share/zsh/vendor-completions)
install(DIRECTORY docs examples DESTINATION share/doc/kiln)
install(FILES README.md DESTINATION share/doc/kiln OPTIONAL)
block()
  # The Python wheel takes this component alone.
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME licenses)
  include(Licenses)
endblock()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_NAME kiln)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compile server for GPU code")
set(CPACK_PACKAGE_DESCRIPTION "Kiln compiles MLIR modules and LLVM IR to NVIDIA and AMD objects.")
set(CPACK_PACKAGE_CONTACT Kiln CACHE STRING "The Maintainer field of the Debian package")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/DebianDepends.cmake)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "mlir-22-tools, libgrpc++-dev, libprotobuf-dev, libre2-dev, pkg-config")
include(CPack)
