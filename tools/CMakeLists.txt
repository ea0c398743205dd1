# The `cubby` command.
pkg_check_modules(TOOLS_LIBRARIES REQUIRED IMPORTED_TARGET libcurl libical libzip yaml-0.1)

cubby_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/(cli/main.c$|cli/commands/|package/template/)")
add_library(cubby_tools STATIC ${sources})
target_link_libraries(cubby_tools PUBLIC cubby_box PkgConfig::TOOLS_LIBRARIES)

cubby_sources(commands cli/commands)
add_executable(cubby cli/main.c ${commands})
target_link_libraries(cubby PRIVATE cubby_tools)
install(TARGETS cubby RUNTIME DESTINATION bin)

# A folder that needs more than compiling says so in a rules.cmake of its own.
file(GLOB_RECURSE rules CONFIGURE_DEPENDS rules.cmake)
foreach(file ${rules})
    include(${file})
endforeach()
