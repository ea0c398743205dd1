cubby_add_plugin(one-box MANIFEST ${CMAKE_CURRENT_LIST_DIR}/manifest.json
                 SOURCES ${CMAKE_CURRENT_LIST_DIR}/one_box.c)
set_target_properties(one-box PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
