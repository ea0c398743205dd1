# What an operator needs beside the program. The build folder has it too, where `doctor` looks.
set(deploy ${CMAKE_CURRENT_LIST_DIR})
install(FILES ${deploy}/cubby.service ${deploy}/cubby-bot@.service ${deploy}/cubby.env
        DESTINATION share/cubby/deploy)
install(DIRECTORY ${deploy}/compose ${deploy}/kubernetes ${deploy}/profiles
        DESTINATION share/cubby/deploy)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/cubby)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/cubby)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/cubby)
file(CREATE_LINK ${deploy} ${PROJECT_BINARY_DIR}/share/cubby/deploy SYMBOLIC)
