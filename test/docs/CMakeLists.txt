# The code in the manual: its fragments are compiled, and its whole programs also run.
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/*.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
set(programs echo copy clock lines)
list(TRANSFORM programs APPEND .cpp OUTPUT_VARIABLE sources)
add_custom_command(OUTPUT fragments.cpp ${sources}
  COMMAND "${RDMASIO_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/extract.py" . ${pages}
  DEPENDS extract.py ${pages})
add_custom_target(docs_sources DEPENDS fragments.cpp)

add_library(docs_fragments OBJECT fragments.cpp)
target_link_libraries(docs_fragments PRIVATE rdmasio_test_support RdmaCore::headers)
add_dependencies(docs_fragments docs_sources)

foreach(name IN LISTS programs)
  rdmasio_add_program(docs_${name} ${name}.cpp)
  set_target_properties(docs_${name} PROPERTIES OUTPUT_NAME ${name})
  target_compile_options(docs_${name} PRIVATE -O0)
  add_dependencies(docs_${name} docs_sources)
endforeach()

# The tutorial's last program is a sample, and is built and run as that.
add_test(NAME docs.key_value COMMAND sh -c "sed '1d;$d' key_value.cpp | diff - \"$0\""
  "${PROJECT_SOURCE_DIR}/samples/key_value.cpp")

if(RDMASIO_BUILD_COMMAND)
  rdmasio_add_guest_test(NAME docs.programs TIMEOUT 200 COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/programs"
    "$<TARGET_FILE_DIR:docs_copy>" "$<TARGET_FILE_DIR:rdmasio_command>")
endif()
