include(GNUInstallDirs)

add_executable(generate generate.c man_page.c completion.c)
target_link_libraries(generate PRIVATE daemon)
set(generated racefuzz.1 racefuzz.bash _racefuzz)
add_custom_command(OUTPUT ${generated} COMMAND generate DEPENDS generate)
add_custom_target(manual ALL DEPENDS ${generated})

set(here ${CMAKE_CURRENT_BINARY_DIR})
install(TARGETS racefuzz)
install(FILES ${here}/racefuzz.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${here}/racefuzz.bash RENAME racefuzz DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Debian's zsh looks in the first under /usr, and every zsh in the second under /usr/local.
install(FILES ${here}/_racefuzz DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES ${here}/_racefuzz DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES racefuzz.service DESTINATION ${CMAKE_INSTALL_DATADIR}/systemd/user)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "the racefuzz project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "race-finding fuzzer for unmodified programs")
set(CPACK_PACKAGE_DESCRIPTION "Finds concurrency bugs in Linux x86-64 programs with no rebuild,
explains them by file and line, and keeps schedules that replay.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb")
include(CPack)
