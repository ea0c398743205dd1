add_library(disk_faults MODULE ${CMAKE_CURRENT_LIST_DIR}/disk_faults.c)
set_target_properties(disk_faults PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(disk_faults PRIVATE ${CMAKE_DL_LIBS})
