add_subdirectory(compiler)
