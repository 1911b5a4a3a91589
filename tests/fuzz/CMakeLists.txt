# libFuzzer harnesses. They need clang whatever builds the rest, so they have rules of their own,
# and only the target `fuzzers` builds them.
find_program(FUZZ_COMPILER clang)
if(NOT FUZZ_COMPILER)
  set(FUZZ_COMPILER clang) # the build then says what is missing
endif()
set(fuzz_flags -std=gnu11 -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR} -O1 -gline-tables-only
  -DRACEFUZZ_VERSION="${PROJECT_VERSION}" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(fuzz_libraries ${JANSSON_LINK_LIBRARIES} ${SQLITE_LINK_LIBRARIES} ${ELFUTILS_LINK_LIBRARIES}
  ${SECCOMP_LINK_LIBRARIES} ${ZYDIS} ${IBERTY})
add_custom_target(fuzzers)

# The harness NAME_fuzzer.c, with the sources that match the other arguments instrumented. Whatever
# else it needs comes from the ordinary libraries.
function(add_fuzzer name runs)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  foreach(source IN LISTS sources ITEMS tests/fuzz/${name}_fuzzer.c)
    string(REPLACE / - object ${name}/${source}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${FUZZ_COMPILER} ${fuzz_flags} -MD -MF ${object}.d
              -c ${PROJECT_SOURCE_DIR}/${source} -o ${object}
      DEPENDS ${PROJECT_SOURCE_DIR}/${source} DEPFILE ${object}.d VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  add_custom_command(OUTPUT ${name}_fuzzer
    COMMAND ${FUZZ_COMPILER} ${fuzz_flags} ${objects} $<TARGET_FILE:daemon> $<TARGET_FILE:corpus>
            $<TARGET_FILE:schedules> ${fuzz_libraries} -o ${name}_fuzzer
    DEPENDS ${objects} daemon corpus schedules VERBATIM)
  add_custom_target(fuzz_${name} DEPENDS ${name}_fuzzer)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME fuzz/${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.sh
    ${CMAKE_CURRENT_BINARY_DIR}/${name}_fuzzer -seed=1 -runs=${runs})
  set_tests_properties(fuzz/${name} PROPERTIES TIMEOUT 400)
endfunction()

add_fuzzer(decode 50000 daemon/patch/decode.c daemon/patch/relocate.c daemon/patch/cache.c)
add_fuzzer(packet 100000 daemon/debug/packet.c)
add_fuzzer(finding 3000 schedules/base/*.c schedules/*_json.c schedules/json_field.c
  schedules/finding.c schedules/schedule.c schedules/secrets.c schedules/target.c
  schedules/thread_name.c daemon/report/*.c)

# Never built: it gives the linter the harnesses' flags.
file(GLOB harnesses CONFIGURE_DEPENDS *_fuzzer.c)
add_library(linted_fuzzers OBJECT EXCLUDE_FROM_ALL ${harnesses})
