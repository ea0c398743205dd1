# Lays out the SDK for plugins built elsewhere. The build folder gets the same layout as an
# installation, so either can be their CMAKE_PREFIX_PATH.
include(CMakePackageConfigHelpers)

set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/Cubby)
list(JOIN sdk_modules " " sdk_requires)
if(CUBBY_SANITIZE)
    set(sdk_sanitize -fsanitize=${CUBBY_SANITIZE})
endif()

# One object in which only cubby_* is global, so that no private name clashes with an author's.
set(public_library ${PROJECT_BINARY_DIR}/lib/libcubby-sdk.a)
add_custom_command(OUTPUT ${public_library} DEPENDS cubby_sdk VERBATIM
    COMMAND ${CMAKE_LINKER} -r --unique --whole-archive $<TARGET_FILE:cubby_sdk> -o cubby-sdk.o
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=cubby_* cubby-sdk.o
    COMMAND ${CMAKE_COMMAND} -E rm -f ${public_library}
    COMMAND ${CMAKE_AR} rcsD ${public_library} cubby-sdk.o)
add_custom_target(cubby_sdk_public ALL DEPENDS ${public_library})

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
configure_file(cmake/CubbyConfig.cmake.in ${package_folder}/CubbyConfig.cmake @ONLY)
configure_file(cmake/CubbyPlugin.cmake ${package_folder} COPYONLY)
configure_file(cmake/plugin.map ${package_folder} COPYONLY)
configure_file(cmake/cubby.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/cubby.pc @ONLY)
write_basic_package_version_file(${package_folder}/CubbyConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)

install(FILES ${public_library} DESTINATION lib)
install(DIRECTORY include/cubby DESTINATION include)
install(DIRECTORY ${package_folder} DESTINATION lib/cmake)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/cubby.pc DESTINATION lib/pkgconfig)
