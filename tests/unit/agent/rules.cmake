# The agent's pure parts, linked with nothing but the SDK.
add_library(agent_test_support STATIC ${CMAKE_CURRENT_LIST_DIR}/../support/literal.c)
target_link_libraries(agent_test_support PUBLIC cubby_agent_parts PkgConfig::CMOCKA)
target_compile_definitions(agent_test_support PUBLIC
                           MANIFEST_PATH="${PROJECT_SOURCE_DIR}/manifest.json")

file(GLOB agent_units CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*_test.c)
foreach(source ${agent_units})
    get_filename_component(name ${source} NAME_WE)
    add_executable(agent_${name} ${source})
    target_link_libraries(agent_${name} PRIVATE agent_test_support)
    add_test(NAME agent_${name} COMMAND agent_${name})
endforeach()
