cmake_minimum_required(VERSION 3.22)

file(READ manifest.json manifest)
string(JSON version GET "${manifest}" version)
project(cubby VERSION ${version} LANGUAGES C)

set(CUBBY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(CUBBY_TESTS "Build the tests and benchmarks" OFF)
option(CUBBY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Where a box keeps output that is too long for a result.
set(output_folder /tmp/.cubby-output)
add_compile_definitions(_GNU_SOURCE CUBBY_VERSION="${PROJECT_VERSION}"
                        OUTPUT_FOLDER="${output_folder}")
add_compile_options(-Wall -Wextra -Wconversion -Wformat=2 -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
                    $<$<BOOL:${CUBBY_WERROR}>:-Werror>)
# gcc's -Wshadow, unlike clang's, also objects to a variable that is named after its type.
add_compile_options($<IF:$<C_COMPILER_ID:GNU>,-Wshadow=local,-Wshadow>)
add_link_options(LINKER:--as-needed,--gc-sections,-z,relro,-z,noexecstack)

# Every target links this but the box's init, which is static and so cannot be sanitized.
add_library(cubby_sanitize INTERFACE)
if(CUBBY_SANITIZE)
    target_compile_options(cubby_sanitize INTERFACE -fsanitize=${CUBBY_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer -U_FORTIFY_SOURCE)
    target_link_options(cubby_sanitize INTERFACE -fsanitize=${CUBBY_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Sets `variable` to the C files in and under the given folders.
function(cubby_sources variable)
    list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
    set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Gives `target` the text of `file` as `const char symbol[]`, ending with a NUL. In that text,
# @OUTPUT_FOLDER@ stands for that folder.
function(cubby_embed target symbol file)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    string(REPLACE @OUTPUT_FOLDER@ ${output_folder} text "${text}")
    string(HEX "${text}" digits)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
    set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
    file(CONFIGURE OUTPUT ${source} CONTENT "const char ${symbol}[] = \"${escaped}\";\n" @ONLY)
    target_sources(${target} PRIVATE ${source})
endfunction()

add_subdirectory(sdk)
add_subdirectory(plugin)
add_subdirectory(system)
add_subdirectory(box)
file(GLOB_RECURSE box_rules CONFIGURE_DEPENDS box/rules.cmake)
file(GLOB rules CONFIGURE_DEPENDS plugin/*/rules.cmake)
foreach(file ${box_rules} ${rules})
    include(${file})
endforeach()
add_subdirectory(tools)
if(CUBBY_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
