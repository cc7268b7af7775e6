# Installs the licences of the third-party code that is linked or copied into Kiln, in the
# directory `licenses`. BundleLibraries.cmake adds those of the shared libraries that it copies.

# Every library that the build asks Debian for, and the runtimes in the static CLI.
file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/deps/build.apt packages REGEX "^[^#]*-dev$")
list(FILTER packages EXCLUDE REGEX "gtest|gmock")
foreach(package IN LISTS packages ITEMS libgrpc-dev libc6-dev libstdc++6)
  set(copyright /usr/share/doc/${package}/copyright)
  if(EXISTS ${copyright})
    file(REAL_PATH ${copyright} copyright)
    string(REGEX REPLACE "-dev$" "" name ${package})
    install(FILES ${copyright} DESTINATION ${licenses} RENAME ${name}.txt)
  else()
    message(WARNING "${copyright} is missing, so a package would lack that licence")
  endif()
endforeach()
# Debian's copyright files refer to these for the full texts.
install(DIRECTORY /usr/share/common-licenses/ DESTINATION ${licenses}/common)
# conda-forge's libstdc++ and libgcc_s are under the GPL 3 with this exception. The system's are
# covered by libstdc++6 above.
install(FILES ${KILN_RUNTIME_DIR}/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION
  DESTINATION ${licenses} RENAME gcc-runtime.txt OPTIONAL)

# kiln_install_toolkit_license(NAME CONDA_PACKAGE FILE...): the package's licence, which
# conda keeps in its cache, or else the first FILE that exists.
function(kiln_install_toolkit_license name package)
  file(GLOB record ${KILN_TOOLKIT_DIR}/conda-meta/${package}-[0-9]*.json)
  set(found)
  if(record)
    file(READ ${record} json)
    string(JSON cache ERROR_VARIABLE ignored GET "${json}" extracted_package_dir)
    file(GLOB_RECURSE found ${cache}/info/licenses/*)
  endif()
  foreach(path IN LISTS found ARGN)
    if(EXISTS ${path})
      # It is copied now, because conda's cache can be cleaned before the install.
      configure_file(${path} licenses/${name}.txt COPYONLY)
      break()
    endif()
  endforeach()
  if(EXISTS ${PROJECT_BINARY_DIR}/licenses/${name}.txt)
    install(FILES ${PROJECT_BINARY_DIR}/licenses/${name}.txt DESTINATION ${licenses})
  else()
    message(WARNING "The licence of ${name} was not found, so a package would lack it")
  endif()
endfunction()

if(TARGET kiln_cuda)
  kiln_install_toolkit_license(nvptxcompiler "libnvptxcompiler-dev_*" ${KILN_CUDA_DIR}/EULA.txt)
  kiln_install_toolkit_license(nvjitlink libnvjitlink ${KILN_CUDA_DIR}/EULA.txt)
  kiln_install_toolkit_license(nvfatbin libnvfatbin ${KILN_CUDA_DIR}/EULA.txt)
endif()
if(KILN_LIBDEVICE)
  kiln_install_toolkit_license(libdevice cuda-nvvm-tools ${KILN_CUDA_DIR}/EULA.txt)
endif()
if(KILN_ROCM_BITCODE)
  set(rocm_license share/doc/ROCm-Device-Libs/LICENSE.TXT)
  kiln_install_toolkit_license(rocm-device-libs rocm-device-libs
    ${KILN_TOOLKIT_DIR}/${rocm_license} ${KILN_ROCM_DIR}/${rocm_license})
endif()
