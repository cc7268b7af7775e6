# kiln_add_kernels(NAME SOURCES file... [TARGETS chip...] [EMIT form] [ALL_MODULES]
#                  [LINK file...] [POLICIES file...] [OPTIONS flag...]
#                  [OUTPUT_DIRECTORY dir] [OUTPUTS_VARIABLE variable])
#
# Adds the target NAME, built by default, which compiles each source with Kiln::kiln to
# STEM.CHIP.EXT for each chip; to STEM.out.mlir with EMIT mlir; to STEM.fatbin and STEM.hipfb
# with EMIT bundle; or with ALL_MODULES to STEM/STEM.MODULE.CHIP.EXT. The files that a source names
# are found relative to the current source directory, and tracked by a depfile.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.25)

function(_kiln_extension emit chip result)
  set(forms bin fatbin isa llvm bitcode)
  if(chip MATCHES "^sm_")
    set(extensions cubin fatbin ptx ll bc)
  else()
    set(extensions hsaco hsaco s ll bc)
  endif()
  list(FIND forms ${emit} index)
  list(GET extensions ${index} ${result})
  return(PROPAGATE ${result})
endfunction()

# Adds one command, and its `output` to the caller's `outputs`. With `directory`, the
# objects go there, and `output` is a stamp.
function(_kiln_add_command source chips output directory)
  if(output IN_LIST outputs)
    message(FATAL_ERROR "kiln_add_kernels: two sources or chips both make ${output}; "
      "rename one, or give it a call of its own")
  endif()
  list(TRANSFORM chips PREPEND --target=)
  set(compile COMMAND Kiln::kiln compile ${source} ${chips} ${flags}
    --depfile ${output}.d --depfile-target ${output})
  if(directory)
    # The objects of modules that the source no longer has must not stay.
    set(commands COMMAND ${CMAKE_COMMAND} -E rm -rf ${directory} ${output}
      ${compile} -o ${directory}/ COMMAND ${CMAKE_COMMAND} -E touch ${output})
  else()
    set(commands ${compile} -o ${output})
  endif()
  cmake_path(GET output FILENAME name)
  add_custom_command(OUTPUT ${output} ${commands}
    DEPENDS ${source} ${arg_LINK} ${arg_POLICIES} ${programs} DEPFILE ${output}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMENT "Compiling GPU code ${name}" VERBATIM)
  list(APPEND outputs ${output})
  return(PROPAGATE outputs)
endfunction()

function(kiln_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ALL_MODULES" "EMIT;OUTPUT_DIRECTORY;OUTPUTS_VARIABLE"
    "SOURCES;TARGETS;LINK;POLICIES;OPTIONS")
  if(NOT arg_EMIT)
    set(arg_EMIT bin)
  endif()
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kiln_add_kernels: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT arg_SOURCES)
    message(FATAL_ERROR "kiln_add_kernels: SOURCES is needed")
  elseif(NOT arg_EMIT MATCHES "^(bin|fatbin|isa|llvm|bitcode|mlir|bundle)$")
    message(FATAL_ERROR
      "kiln_add_kernels: EMIT must be bin, fatbin, bundle, isa, llvm, bitcode or mlir")
  elseif(NOT arg_TARGETS AND NOT arg_ALL_MODULES AND NOT arg_EMIT STREQUAL "mlir")
    message(FATAL_ERROR "kiln_add_kernels: give TARGETS, or ALL_MODULES to use the modules' own")
  endif()
  if(NOT arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY ${name}.kernels)
  endif()
  cmake_path(ABSOLUTE_PATH arg_OUTPUT_DIRECTORY BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  list(TRANSFORM arg_LINK PREPEND --link= OUTPUT_VARIABLE libraries)
  list(TRANSFORM arg_POLICIES PREPEND --policy= OUTPUT_VARIABLE policies)
  set(flags --emit ${arg_EMIT} ${libraries} ${policies} ${arg_OPTIONS})
  set(programs Kiln::kiln)
  if(TARGET Kiln::kilnd)
    list(APPEND programs Kiln::kilnd)
  endif()

  set(outputs)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM LAST_ONLY stem)
    cmake_path(APPEND arg_OUTPUT_DIRECTORY ${stem} OUTPUT_VARIABLE base)
    if(arg_ALL_MODULES)
      _kiln_add_command(${source} "${arg_TARGETS}" ${base}.stamp ${base})
    elseif(arg_EMIT STREQUAL "mlir")
      _kiln_add_command(${source} "${arg_TARGETS}" ${base}.out.mlir "")
    elseif(arg_EMIT STREQUAL "bundle")
      set(chips_of_fatbin ${arg_TARGETS})
      set(chips_of_hipfb ${arg_TARGETS})
      list(FILTER chips_of_fatbin INCLUDE REGEX "^sm_")
      list(FILTER chips_of_hipfb EXCLUDE REGEX "^sm_")
      foreach(extension fatbin hipfb)
        if(chips_of_${extension})
          _kiln_add_command(${source} "${chips_of_${extension}}" ${base}.${extension} "")
        endif()
      endforeach()
    else()
      foreach(chip IN LISTS arg_TARGETS)
        _kiln_extension(${arg_EMIT} ${chip} extension)
        string(REPLACE ":" "_" safe_chip ${chip})
        _kiln_add_command(${source} ${chip} ${base}.${safe_chip}.${extension} "")
      endforeach()
    endif()
  endforeach()
  add_custom_target(${name} ALL DEPENDS ${outputs})
  if(arg_OUTPUTS_VARIABLE)
    set(${arg_OUTPUTS_VARIABLE} ${outputs} PARENT_SCOPE)
  endif()
endfunction()

cmake_policy(POP)
