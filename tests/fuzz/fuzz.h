/* Fuzz targets. Each takes any bytes, and aborts if a parser breaks its promise on them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <cubby/value.h>

void fuzz_bot_file(cubby_text input);
void fuzz_frame(cubby_text input);
void fuzz_error_frame(cubby_text input);
void fuzz_reuse_key(cubby_text input);
void fuzz_model_stream(cubby_text input);
void fuzz_reasoning(cubby_text input);
void fuzz_init_message(cubby_text input);
void fuzz_package(cubby_text input);
void fuzz_proxy_http(cubby_text input);
void fuzz_request(cubby_text input);
void fuzz_onebot(cubby_text input);
void fuzz_telegram(cubby_text input);
void fuzz_markup(cubby_text input);
void fuzz_schedule(cubby_text input);
void fuzz_mcp(cubby_text input);
void fuzz_glob(cubby_text input);
void fuzz_folder_zip(cubby_text input);
void fuzz_matrix_event(cubby_text input);

#define FUZZ_REQUIRE(condition) fuzz_require(condition, #condition)
void fuzz_require(bool holds, const char *what);

/* A result is a success, or a failure with a message in UTF-8. Gives whether it is a success. */
bool fuzz_succeeded(int result, const cubby_error *error);

#endif
