cmake_minimum_required(VERSION 3.25)
project(racefuzz VERSION 0.2.0 LANGUAGES C ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# Assertions guard invariants and stay on in every build.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(BPF REQUIRED IMPORTED_TARGET libbpf)
find_library(ZYDIS Zydis REQUIRED)
find_library(IBERTY iberty REQUIRED)

# One library a layer, so that a dependency in the wrong direction fails to link.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_layer(schedules PkgConfig::JANSSON m)
add_layer(corpus schedules PkgConfig::SQLITE)
add_layer(daemon corpus PkgConfig::ELFUTILS PkgConfig::SECCOMP PkgConfig::BPF ${ZYDIS} ${IBERTY} Threads::Threads)

target_compile_definitions(daemon PUBLIC RACEFUZZ_VERSION="${PROJECT_VERSION}")

add_subdirectory(agent)
function(embed_agent name source)
  target_sources(daemon PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES
    COMPILE_DEFINITIONS AGENT_IMAGE_PATH="${PROJECT_BINARY_DIR}/${name}.bin"
    OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/${name}.bin)
  add_dependencies(daemon ${name}_image)
endfunction()
embed_agent(agent daemon/trace/agent_image.S)
embed_agent(live_agent daemon/live/agent_image.S)
embed_agent(bpf daemon/profile/bpf_image.S)

add_executable(racefuzz daemon/main.c)
target_link_libraries(racefuzz PRIVATE daemon)
add_subdirectory(packaging)

enable_testing()
add_subdirectory(tests)
