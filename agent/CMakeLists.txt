# The agent is a freestanding image at a fixed address, which daemon/trace/agent_image.S embeds.
file(GLOB agent_sources CONFIGURE_DEPENDS *.c *.S)
set(script ${CMAKE_CURRENT_BINARY_DIR}/agent.ld)
add_custom_command(OUTPUT ${script}
  COMMAND ${CMAKE_C_COMPILER} -E -P -x c -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/agent.ld -o ${script}
  DEPENDS agent.ld layout.h)

# Whatever the user builds racefuzz with, a sanitizer for instance, is not for the guest.
set(CMAKE_C_FLAGS "")
set(CMAKE_EXE_LINKER_FLAGS "")
add_executable(agent ${agent_sources} ${script})
set_target_properties(agent PROPERTIES LINK_DEPENDS ${script})
target_compile_options(agent PRIVATE -O2 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector
  -fno-stack-clash-protection -fcf-protection=none -mgeneral-regs-only -fno-asynchronous-unwind-tables
  -U_FORTIFY_SOURCE)
target_link_options(agent PRIVATE -nostdlib -static -no-pie -T${script}
  LINKER:--build-id=none,--no-relax,--no-warn-rwx-segments)

add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/agent.bin
  COMMAND ${CMAKE_OBJCOPY} -O binary -j .text $<TARGET_FILE:agent> ${PROJECT_BINARY_DIR}/agent.bin
  DEPENDS agent)
add_custom_target(agent_image DEPENDS ${PROJECT_BINARY_DIR}/agent.bin)
