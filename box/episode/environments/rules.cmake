# The bundled environments are installed as they are, and the build folder has the same layout.
set(environments share/cubby/environments)
install(DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/ DESTINATION ${environments} USE_SOURCE_PERMISSIONS
        PATTERN rules.cmake EXCLUDE)

file(GLOB_RECURSE environment_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR}
     ${CMAKE_CURRENT_LIST_DIR}/*)
list(REMOVE_ITEM environment_files rules.cmake)
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/${environments})
foreach(name ${environment_files})
    configure_file(${CMAKE_CURRENT_LIST_DIR}/${name} ${PROJECT_BINARY_DIR}/${environments}/${name}
                   COPYONLY)
endforeach()
