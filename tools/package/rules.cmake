pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
target_link_libraries(cubby_tools PUBLIC PkgConfig::LIBELF)

set(embedded plugin/langbot/main.py plugin/langbot/runner.py plugin/langbot/icon.svg LICENSE)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/)
set_source_files_properties(package/pack.c PROPERTIES OBJECT_DEPENDS "${embedded}"
                            COMPILE_DEFINITIONS "CUBBY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

# A sanitized plugin cannot load into LangBot, and the libraries' notices come from dpkg.
find_program(DPKG_QUERY dpkg-query)
if(TARGET cubby-agent AND DPKG_QUERY AND NOT CUBBY_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    set(package ${PROJECT_BINARY_DIR}/cubby-agent.lbpkg)
    file(GLOB packer CONFIGURE_DEPENDS package/*.[ch] cli/commands/pack.c)
    file(GLOB readme CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
    add_custom_command(OUTPUT ${package}
                       COMMAND cubby pack --manifest ${PROJECT_SOURCE_DIR}/manifest.json
                               -o ${package} $<TARGET_FILE:cubby-agent>
                       DEPENDS cubby-agent ${embedded} ${packer} ${readme}
                       COMMENT "Packing cubby-agent.lbpkg" VERBATIM)
    add_custom_target(agent_package ALL DEPENDS ${package})
    install(FILES ${package} DESTINATION share/cubby)
endif()
