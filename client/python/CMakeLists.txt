# build/python/kiln: links to the sources, and to the CLI, which serves as the package's bridge.
set(package ${PROJECT_BINARY_DIR}/python/kiln)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kiln)
file(GLOB sources kiln/*.py kiln/py.typed)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin/kiln ${package}/kiln-bridge SYMBOLIC)

# build/packages/kiln-VERSION-py3-none-PLATFORM.whl. The CLI is static, so it suits any Linux.
set(tag py3-none-linux_${CMAKE_SYSTEM_PROCESSOR})
set(stage ${CMAKE_CURRENT_BINARY_DIR}/wheel)
set(metadata ${stage}/kiln-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT METADATA CONTENT [[
Metadata-Version: 2.1
Name: kiln
Version: ${PROJECT_VERSION}
Summary: Compiles MLIR and LLVM IR to GPU objects on a Kiln server
Requires-Python: >=3.10
]])
file(CONFIGURE OUTPUT WHEEL CONTENT [[
Wheel-Version: 1.0
Generator: cmake
Root-Is-Purelib: false
Tag: ${tag}
]])
set(wheel ${PROJECT_BINARY_DIR}/packages/kiln-${PROJECT_VERSION}-${tag}.whl)
add_custom_command(OUTPUT ${wheel}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${stage}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${stage}/kiln ${metadata} ${PROJECT_BINARY_DIR}/packages
  COMMAND ${CMAKE_COMMAND} -E copy ${sources} ${stage}/kiln
  COMMAND ${CMAKE_COMMAND} -E copy METADATA WHEEL ${metadata}
  COMMAND ${CMAKE_STRIP} -o ${stage}/kiln/kiln-bridge $<TARGET_FILE:kiln>
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component licenses --prefix ${stage}/kiln
  COMMAND ${KILN_PYTHON} -m wheel pack ${stage} --dest-dir ${PROJECT_BINARY_DIR}/packages
  DEPENDS kiln ${sources} VERBATIM)
add_custom_target(kiln_wheel ALL DEPENDS ${wheel})
