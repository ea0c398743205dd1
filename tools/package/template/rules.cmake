# The files that `cubby new` starts from.
foreach(name CMakeLists.txt manifest.json plugin.c scenario.json)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}
                   ${PROJECT_BINARY_DIR}/share/cubby/template/${name} COPYONLY)
    install(FILES ${CMAKE_CURRENT_LIST_DIR}/${name} DESTINATION share/cubby/template)
endforeach()

# Built with the tests, so that the warnings and the linter cover it.
if(CUBBY_TESTS)
    cubby_add_plugin(my-plugin MANIFEST ${CMAKE_CURRENT_LIST_DIR}/manifest.json
                     SOURCES ${CMAKE_CURRENT_LIST_DIR}/plugin.c)
    set_target_properties(my-plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
