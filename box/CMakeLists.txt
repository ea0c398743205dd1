# The engine and its front doors. The init is a program of its own.
pkg_check_modules(BOX_LIBRARIES REQUIRED IMPORTED_TARGET
                  sqlite3 libseccomp libmicrohttpd libzip libpcre2-8 libssl libcrypto)

cubby_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/box/(\\./)?init/")
add_library(cubby_box STATIC ${sources})
target_include_directories(cubby_box PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubby_box PUBLIC cubby_sdk PkgConfig::BOX_LIBRARIES http_parser m)
