add_executable(soak_host ${CMAKE_CURRENT_LIST_DIR}/soak_host.c)
target_link_libraries(soak_host PRIVATE cubby_tools)

add_executable(agent_chat ${CMAKE_CURRENT_LIST_DIR}/agent_chat.c
               ${PROJECT_SOURCE_DIR}/tools/cli/main.c ${PROJECT_SOURCE_DIR}/tools/cli/commands/chat.c)
target_link_libraries(agent_chat PRIVATE cubby_tools)
target_link_options(agent_chat PRIVATE -Wl,--wrap=turn_configure)
