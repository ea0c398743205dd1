add_executable(schedule_runs ${CMAKE_CURRENT_LIST_DIR}/main.c)
target_link_libraries(schedule_runs PRIVATE cubby_tools)
set_target_properties(schedule_runs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
