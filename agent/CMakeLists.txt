# Whatever the user builds racefuzz with, a sanitizer for instance, is not for the guest.
set(CMAKE_C_FLAGS "")
set(CMAKE_EXE_LINKER_FLAGS "")

# An agent is a freestanding image at a fixed address, which the daemon embeds as NAME.bin.
function(add_agent name folder script_source)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.S)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${script_source})
  add_custom_command(OUTPUT ${script}
    COMMAND ${CMAKE_C_COMPILER} -E -P -x c -I${PROJECT_SOURCE_DIR} ${folder}/${script_source} -o ${script}
    DEPENDS ${folder}/${script_source} layout.h)

  add_executable(${name} ${sources} ${script})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${script})
  target_compile_options(${name} PRIVATE -O2 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector
    -fno-stack-clash-protection -fcf-protection=none -mgeneral-regs-only -fno-asynchronous-unwind-tables
    -U_FORTIFY_SOURCE)
  target_link_options(${name} PRIVATE -nostdlib -static -no-pie -T${script}
    LINKER:--build-id=none,--no-relax,--no-warn-rwx-segments)

  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/${name}.bin
    COMMAND ${CMAKE_OBJCOPY} -O binary -j .text $<TARGET_FILE:${name}> ${PROJECT_BINARY_DIR}/${name}.bin
    DEPENDS ${name})
  add_custom_target(${name}_image DEPENDS ${PROJECT_BINARY_DIR}/${name}.bin)
endfunction()

add_agent(agent ${CMAKE_CURRENT_SOURCE_DIR} agent.ld)
add_agent(live_agent ${CMAKE_CURRENT_SOURCE_DIR}/live live.ld)

# The BPF program is an object file that the daemon embeds as bpf.bin. It needs only the kernel's
# user-space headers, which Debian keeps by architecture.
find_program(CLANG clang REQUIRED)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/bpf.bin
  COMMAND ${CLANG} -target bpf -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter -ffreestanding
    -I${PROJECT_SOURCE_DIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
    -MD -MF bpf.d -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/sampler.c -o ${PROJECT_BINARY_DIR}/bpf.bin
  DEPENDS bpf/sampler.c DEPFILE bpf.d)
add_custom_target(bpf_image DEPENDS ${PROJECT_BINARY_DIR}/bpf.bin)
