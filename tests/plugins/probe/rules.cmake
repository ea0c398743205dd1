set(probe ${CMAKE_CURRENT_LIST_DIR})
cubby_add_plugin(probe MANIFEST ${probe}/manifest.json SOURCES ${probe}/probe.c)
cubby_add_plugin(from-the-future MANIFEST ${probe}/manifest.json SOURCES ${probe}/future.c)
set_target_properties(probe from-the-future PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
