# Runs at install time. It copies the shared libraries that kilnd and the plugin load into lib/kiln,
# with their licences, so that an installation needs nothing from the system but glibc.
# Install.cmake sets `programs`, `plugin` and `licenses`.
cmake_policy(VERSION 3.25)

# glibc has to be the system's, because it must match the loader and the modules that look up names.
set(glibc "^(ld-linux-.*|lib(c|dl|m|mvec|pthread|resolv|rt))\\.so")
# These are in the build's lib/kiln, which is installed as a whole.
set(installed_already "^lib(nv.*|stdc\\+\\+|gcc_s)\\.so")
# The plugin is optional, and the pattern matches nothing if it was not built.
file(GLOB plugin ${plugin})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} MODULES ${plugin}
  PRE_EXCLUDE_REGEXES ${glibc} ${installed_already} RESOLVED_DEPENDENCIES_VAR libraries)
file(INSTALL ${libraries} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/kiln FOLLOW_SYMLINK_CHAIN
  MESSAGE_NEVER)

# dpkg knows some libraries under /lib and others under /usr/lib, so the patterns match both.
list(TRANSFORM libraries REPLACE "^(/usr)?/lib/" "*/lib/")
execute_process(COMMAND dpkg-query --search ${libraries} OUTPUT_VARIABLE owners
  COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" packages "${owners}")
list(TRANSFORM packages REPLACE ":.*" "")
list(REMOVE_DUPLICATES packages)
foreach(package IN LISTS packages)
  file(REAL_PATH /usr/share/doc/${package}/copyright copyright)
  file(INSTALL ${copyright} DESTINATION ${CMAKE_INSTALL_PREFIX}/${licenses}/bundled
    RENAME ${package}.txt TYPE FILE MESSAGE_NEVER)
endforeach()

# Some of the libraries are under the LGPL, which asks that users can get their exact source.
execute_process(
  COMMAND dpkg-query --show "--showformat=\${Package} \${source:Package}=\${source:Version}\n"
    ${packages}
  OUTPUT_VARIABLE sources COMMAND_ERROR_IS_FATAL ANY)
file(WRITE $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${licenses}/bundled/SOURCES
  "# Each line names a Debian package whose libraries are in lib/kiln, unchanged, and then its\n"
  "# source package in the form that `apt-get source` takes.\n${sources}")
