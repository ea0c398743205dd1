cubby_add_plugin(stuck MANIFEST ${CMAKE_CURRENT_LIST_DIR}/../probe/manifest.json
                 SOURCES ${CMAKE_CURRENT_LIST_DIR}/stuck.c)
set_target_properties(stuck PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
