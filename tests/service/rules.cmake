# `cubby serve` with a door that exercises box/service/door.h in place of the real ones.
add_executable(cubby-echo ${CMAKE_CURRENT_LIST_DIR}/echo_door.c
               ${PROJECT_SOURCE_DIR}/tools/cli/main.c ${PROJECT_SOURCE_DIR}/tools/cli/commands/serve.c)
target_link_libraries(cubby-echo PRIVATE cubby_tools)
set_target_properties(cubby-echo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
