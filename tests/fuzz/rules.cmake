# With libFuzzer's instrumentation this is the fuzzer; without, a test that replays inputs/.
cubby_sources(fuzz_sources ${CMAKE_CURRENT_LIST_DIR})
add_executable(fuzz ${fuzz_sources} ${PROJECT_SOURCE_DIR}/box/init/files/pattern.c
               ${PROJECT_SOURCE_DIR}/tests/unit/support/markup_rules.c)
target_link_libraries(fuzz PRIVATE cubby_tools cubby_agent_parts)
target_compile_definitions(fuzz PRIVATE FUZZ_INPUTS="${CMAKE_CURRENT_LIST_DIR}/inputs")
if(CUBBY_SANITIZE MATCHES fuzzer)
    target_compile_definitions(fuzz PRIVATE FUZZ_ENGINE)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
    add_test(NAME fuzz_inputs COMMAND fuzz)
endif()
