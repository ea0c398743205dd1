pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
target_link_libraries(cubby_agent_parts PRIVATE PkgConfig::UTF8PROC)
cubby_embed(cubby_agent_parts look_script ${CMAKE_CURRENT_LIST_DIR}/look.py)
