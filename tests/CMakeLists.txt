# What `./dev run` fuzzes when it is given nothing.
add_executable(example targets/example.c)
target_link_libraries(example PRIVATE Threads::Threads)
set_target_properties(example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The tests compile these themselves. This target is never built: it gives the linter their flags.
file(GLOB_RECURSE c_targets CONFIGURE_DEPENDS targets/*.c unit/fixtures/*.c bench/programs/*.c)
file(GLOB_RECURSE cxx_targets CONFIGURE_DEPENDS targets/*.cpp unit/fixtures/*.cpp)
list(FILTER c_targets EXCLUDE REGEX "/example\\.c$")
add_library(linted_targets OBJECT EXCLUDE_FROM_ALL ${c_targets} ${cxx_targets})
# Enabling C++ for the project would make a plain build need g++.
set_source_files_properties(${cxx_targets} PROPERTIES LANGUAGE C COMPILE_OPTIONS "-xc++;-std=c++17")
set_property(TARGET linted_targets PROPERTY C_STANDARD)

# Only this target needs cmocka, and a plain build leaves it out.
add_custom_target(unit_tests)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.c)
foreach(source IN LISTS unit_sources)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_compile_definitions(${name} PRIVATE TEST_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE daemon cmocka)
  add_dependencies(unit_tests ${name})
  add_test(NAME unit/${name} COMMAND ${name})
  set_tests_properties(unit/${name} PROPERTIES TIMEOUT 400 SKIP_RETURN_CODE 77)
endforeach()

set(e2e_environment
  RACEFUZZ=$<TARGET_FILE:racefuzz>
  RACEFUZZ_BUILD=${PROJECT_BINARY_DIR}
  PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/e2e)
file(GLOB e2e_scripts CONFIGURE_DEPENDS e2e/*_test.py)
foreach(script IN LISTS e2e_scripts)
  cmake_path(GET script STEM name)
  add_test(NAME e2e/${name} COMMAND python3 -B -m unittest -v ${name})
  set_tests_properties(e2e/${name} PROPERTIES
    ENVIRONMENT "${e2e_environment}" TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()

add_subdirectory(fuzz)
