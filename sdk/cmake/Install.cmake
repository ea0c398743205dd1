# Lays out the SDK for plugins built elsewhere. The build folder gets the same layout as an
# installation, so either can be their CMAKE_PREFIX_PATH.
include(CMakePackageConfigHelpers)

set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/Cubby)
list(JOIN sdk_modules " " sdk_requires)
if(CUBBY_SANITIZE)
    set(sdk_sanitize -fsanitize=${CUBBY_SANITIZE})
endif()

set_target_properties(cubby_sdk PROPERTIES OUTPUT_NAME cubby-sdk
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
configure_file(cmake/CubbyConfig.cmake.in ${package_folder}/CubbyConfig.cmake @ONLY)
configure_file(cmake/CubbyPlugin.cmake ${package_folder} COPYONLY)
configure_file(cmake/plugin.map ${package_folder} COPYONLY)
configure_file(cmake/cubby.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/cubby.pc @ONLY)
write_basic_package_version_file(${package_folder}/CubbyConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)

install(TARGETS cubby_sdk ARCHIVE DESTINATION lib)
install(DIRECTORY include/cubby DESTINATION include)
install(DIRECTORY ${package_folder} DESTINATION lib/cmake)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/cubby.pc DESTINATION lib/pkgconfig)
