add_executable(engine_timer ${CMAKE_CURRENT_LIST_DIR}/engine_timer.c)
target_link_libraries(engine_timer PRIVATE cubby_box)
