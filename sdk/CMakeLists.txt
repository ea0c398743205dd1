# The SDK: a static library that each plugin links into its own .so.
set(sdk_modules json-c msgpack libwebsockets libpcre2-8 libcrypto)
pkg_check_modules(SDK_LIBRARIES REQUIRED IMPORTED_TARGET ${sdk_modules})

cubby_sources(sources .)
add_library(cubby_sdk STATIC ${sources})
target_include_directories(cubby_sdk PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cubby_sdk PUBLIC cubby_sanitize Threads::Threads
                      PRIVATE PkgConfig::SDK_LIBRARIES m)
add_library(Cubby::sdk ALIAS cubby_sdk)

include(cmake/CubbyPlugin.cmake)
include(cmake/Install.cmake)
