# cubby_add_plugin(NAME MANIFEST file SOURCES file...)
#
# Adds the target NAME, which builds NAME.so. It exports only the plugin entry, and looks for its
# libraries beside itself first, where a package puts them.
function(cubby_add_plugin name)
    cmake_parse_arguments(PARSE_ARGV 1 plugin "" MANIFEST SOURCES)
    if(NOT plugin_MANIFEST OR NOT plugin_SOURCES OR plugin_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "usage: cubby_add_plugin(NAME MANIFEST file SOURCES file...)")
    endif()
    get_filename_component(manifest "${plugin_MANIFEST}" ABSOLUTE)
    set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")

    add_library(${name} MODULE ${plugin_SOURCES})
    target_link_libraries(${name} PRIVATE Cubby::sdk)
    target_compile_definitions(${name} PRIVATE "CUBBY_MANIFEST_PATH=\"${manifest}\"")

    # The assembler reads the manifest, so only its digest tells make and ccache of a change.
    file(SHA256 "${manifest}" digest)
    target_compile_options(${name} PRIVATE -frandom-seed=${digest})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manifest}")

    # DT_RPATH, unlike DT_RUNPATH, also covers what those libraries need. A run that never returns
    # outlives its instance, so the code is never unloaded.
    target_link_options(${name} PRIVATE "-Wl,--version-script=${exports}"
                        LINKER:--as-needed,--gc-sections,--disable-new-dtags,-z,nodelete)
    set_target_properties(${name} PROPERTIES PREFIX "" LINK_DEPENDS "${exports}"
                          BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
endfunction()
