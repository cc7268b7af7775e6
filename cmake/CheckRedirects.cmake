# cmake -DPROGRAM=FILE -DSYMBOLS=A,B -P CheckRedirects.cmake
#
# Fails unless something in the program calls the replacement of each symbol. A new LLVM can
# rename a function, and --wrap would then silently do nothing. The linker drops a replacement
# that nothing calls, so it is enough to check that each replacement is still in the program.
execute_process(COMMAND nm --defined-only ${PROGRAM} COMMAND grep -o "__wrap_.*"
  OUTPUT_VARIABLE kept)
string(REPLACE "," ";" symbols ${SYMBOLS})
foreach(symbol IN LISTS symbols)
  if(NOT kept MATCHES "__wrap_${symbol}\n")
    message(FATAL_ERROR "Nothing calls ${symbol} any more, so redirecting it has no effect")
  endif()
endforeach()
