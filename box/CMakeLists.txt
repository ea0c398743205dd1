# The engine and its front doors, and the init that the engine carries.
pkg_check_modules(BOX_LIBRARIES REQUIRED IMPORTED_TARGET
                  libseccomp libmicrohttpd libzip libpcre2-8 libssl libcrypto
                  libutf8proc)

# Static, so that it runs on any image. That rules out sanitizers, so it has its own sdk/core.
cubby_sources(init_sources init)
set(init_core buffer container error file msgpack names text value wait)
list(TRANSFORM init_core REPLACE ".+" "${PROJECT_SOURCE_DIR}/sdk/core/\\0.c")
add_executable(cubby-init ${init_sources} ${init_core})
target_include_directories(cubby-init PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/sdk/include)
target_link_libraries(cubby-init PRIVATE -static -s msgpackc pcre2-8 utf8proc m)
set_target_properties(cubby-init PROPERTIES POSITION_INDEPENDENT_CODE OFF
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

cubby_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/box/(\\./)?init/")
add_library(cubby_box STATIC ${sources} init/census.c init/wire.c)
target_include_directories(cubby_box PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubby_box PUBLIC cubby_system PkgConfig::BOX_LIBRARIES http_parser m)

# Make needs both: the target for the order, and the file so that a new init is carried.
add_dependencies(cubby_box cubby-init)
set(init_program ${CMAKE_CURRENT_BINARY_DIR}/cubby-init)
set_source_files_properties(engine/program.c PROPERTIES OBJECT_DEPENDS ${init_program}
                            COMPILE_DEFINITIONS INIT_PROGRAM_PATH="${init_program}")
