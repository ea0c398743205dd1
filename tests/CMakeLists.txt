# Each unit/NAME_test.c is a cmocka program, linked with unit/support/.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

cubby_sources(support unit/support)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC cubby_tools PkgConfig::CMOCKA)

file(GLOB units CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${units})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

# A folder with programs or plugins of its own builds them in a rules.cmake.
file(GLOB rules CONFIGURE_DEPENDS */rules.cmake */*/rules.cmake)
foreach(file ${rules})
    include(${file})
endforeach()
