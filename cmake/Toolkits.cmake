# Finds the parts of CUDA and ROCm that Kiln uses. Those that ./dev installed from conda-forge come
# first, and then the machine's own toolkits. `kiln targets` says what a build lacks.
set(KILN_TOOLKIT_DIR ${PROJECT_SOURCE_DIR}/.deps/toolkit CACHE PATH
  "A conda environment holding the packages of cmake/deps/toolkit.conda")
set(KILN_CUDA_DIR /usr/local/cuda CACHE PATH "The machine's CUDA Toolkit")
set(KILN_ROCM_DIR /opt/rocm CACHE PATH "The machine's ROCm")
set(cuda ${KILN_TOOLKIT_DIR}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux ${KILN_TOOLKIT_DIR}
  ${KILN_CUDA_DIR})
set(rocm ${KILN_TOOLKIT_DIR}/lib ${KILN_ROCM_DIR})

find_library(KILN_NVPTXCOMPILER nvptxcompiler_static
  PATHS ${cuda} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
find_library(KILN_NVFATBIN nvfatbin PATHS ${cuda} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
find_library(KILN_NVJITLINK nvJitLink PATHS ${cuda} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
find_path(KILN_CUDA_INCLUDE nvFatbin.h PATHS ${cuda} PATH_SUFFIXES include NO_DEFAULT_PATH)
find_file(KILN_LIBDEVICE libdevice.10.bc
  PATHS ${cuda} PATH_SUFFIXES nvvm/libdevice NO_DEFAULT_PATH)
find_path(KILN_ROCM_BITCODE ocml.bc PATHS ${rocm} PATH_SUFFIXES amdgcn/bitcode NO_DEFAULT_PATH)

set(bitcode)
if(KILN_LIBDEVICE)
  list(APPEND bitcode ${KILN_LIBDEVICE})
endif()
if(KILN_ROCM_BITCODE)
  file(GLOB versions ${KILN_ROCM_BITCODE}/oclc_isa_version_*.bc)
  list(APPEND bitcode ${versions})
  foreach(name ocml ockl opencl)
    list(APPEND bitcode ${KILN_ROCM_BITCODE}/${name}.bc)
  endforeach()
endif()
file(MAKE_DIRECTORY ${KILN_RESOURCE_DIR})
foreach(path IN LISTS bitcode)
  cmake_path(GET path FILENAME name)
  configure_file(${path} ${KILN_RESOURCE_DIR}/${name} COPYONLY)
endforeach()

if(KILN_NVPTXCOMPILER AND KILN_NVFATBIN AND KILN_NVJITLINK AND KILN_CUDA_INCLUDE)
  add_library(kiln_cuda INTERFACE)
  target_link_libraries(kiln_cuda INTERFACE ${KILN_NVPTXCOMPILER})
  # The shared libraries are copied into lib/kiln under their sonames, so that kilnd does not
  # need the toolkit when it runs.
  foreach(library ${KILN_NVFATBIN} ${KILN_NVJITLINK})
    file(REAL_PATH ${library} path)
    string(REGEX MATCH "libnv[A-Za-z]+\\.so\\.[0-9]+" soname ${path})
    configure_file(${path} ${KILN_RESOURCE_DIR}/${soname} COPYONLY)
    list(APPEND KILN_CUDA_COPIES ${KILN_RESOURCE_DIR}/${soname})
  endforeach()
  target_link_libraries(kiln_cuda INTERFACE ${KILN_CUDA_COPIES})
else()
  message(STATUS "nvPTXCompiler, nvJitLink or nvFatbin not found: this build makes no cubins")
endif()
