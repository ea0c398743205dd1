# What the service and the command both need of the machine, and no plugin does.
pkg_check_modules(SYSTEM_LIBRARIES REQUIRED IMPORTED_TARGET sqlite3)

cubby_sources(sources .)
add_library(cubby_system STATIC ${sources})
target_include_directories(cubby_system PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubby_system PUBLIC cubby_sdk PkgConfig::SYSTEM_LIBRARIES ${CMAKE_DL_LIBS})
