# kiln_static_llvm: MLIR, lld and LLVM with its GPU back ends, from static archives.
#
# Calls within a static LLVM are faster, it starts at once, and only a static link can
# redirect its use of files (server/compiler/runtime/hermetic.h). Debian's CMake
# targets all lead to the shared library, so the archives are named here.
find_program(KILN_LLVM_CONFIG llvm-config-22 REQUIRED)
function(llvm_config variable)
  execute_process(COMMAND ${KILN_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output
    COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} ${output} PARENT_SCOPE)
endfunction()

set(gpu_targets AMDGPU NVPTX SPIRV)
llvm_config(libdir --libdir)
llvm_config(includedir --includedir)
llvm_config(other_targets --targets-built)
list(REMOVE_ITEM other_targets ${gpu_targets})
llvm_config(llvm_archives --link-static --libfiles ${gpu_targets} dtlto frontendopenmp lto option passes)
file(GLOB mlir_archives ${libdir}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "CAPI|Test")
set(archives ${mlir_archives} ${libdir}/liblldELF.a ${libdir}/liblldCommon.a ${llvm_archives}
  ${libdir}/libPolly.a ${libdir}/libPollyISL.a)
list(JOIN archives "," archives)

add_library(kiln_static_llvm INTERFACE)
target_include_directories(kiln_static_llvm SYSTEM INTERFACE ${includedir})
target_link_libraries(kiln_static_llvm INTERFACE "$<LINK_GROUP:RESCAN,${archives}>" z zstd)

# For the tests' executor, which is loaded into Python.
add_library(kiln_shared_llvm INTERFACE IMPORTED GLOBAL)
target_include_directories(kiln_shared_llvm SYSTEM INTERFACE ${includedir})
target_link_libraries(kiln_shared_llvm INTERFACE ${libdir}/libLLVM.so)

# lld and MLIR register every back end, which would link them all.
foreach(target IN LISTS other_targets)
  foreach(part Target TargetInfo TargetMC AsmPrinter AsmParser)
    target_link_options(kiln_static_llvm INTERFACE
      LINKER:--defsym=LLVMInitialize${target}${part}=KilnSkipBackEnd)
  endforeach()
endforeach()
