add_executable(rpc_timer ${CMAKE_CURRENT_LIST_DIR}/rpc_timer.c)
target_link_libraries(rpc_timer PRIVATE test_support)
