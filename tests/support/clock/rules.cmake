add_library(moved_clock MODULE ${CMAKE_CURRENT_LIST_DIR}/clock.c)
set_target_properties(moved_clock PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(moved_clock PRIVATE ${CMAKE_DL_LIBS})
