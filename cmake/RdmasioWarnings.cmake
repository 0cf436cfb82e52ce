# Compiles the target's own sources with the project's warnings. Its users are not affected.
function(rdmasio_strict_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic
    -Wcast-qual -Wconversion -Wdouble-promotion -Wextra-semi -Wformat=2 -Wimplicit-fallthrough
    -Wnon-virtual-dtor -Wold-style-cast -Woverloaded-virtual -Wsign-conversion -Wundef)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC's full -Wshadow also objects to a parameter named after a member; Clang's does not.
    target_compile_options(${target} PRIVATE
      -Wshadow=local -Wduplicated-branches -Wduplicated-cond -Wlogical-op)
  else()
    target_compile_options(${target} PRIVATE -Wshadow)
  endif()
  if(RDMASIO_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()
