add_library(commit_steps MODULE ${CMAKE_CURRENT_LIST_DIR}/commit_steps.c)
set_target_properties(commit_steps PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(commit_steps PRIVATE sqlite3 ${CMAKE_DL_LIBS})
