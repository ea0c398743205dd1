# The agent plugin. All but its entry is a library, which the unit tests link too.
cubby_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/entry.c)
add_library(cubby_agent_parts STATIC ${sources})
target_include_directories(cubby_agent_parts PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubby_agent_parts PUBLIC Cubby::sdk)
include(tools/langbot/rules.cmake)

cubby_add_plugin(cubby-agent MANIFEST ${PROJECT_SOURCE_DIR}/manifest.json SOURCES entry.c)
target_link_libraries(cubby-agent PRIVATE cubby_agent_parts)
install(TARGETS cubby-agent LIBRARY DESTINATION lib)
