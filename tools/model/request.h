/* Turns the data of invoke_llm into the body of a streamed chat completion request. Pure. */
#ifndef TOOLS_MODEL_REQUEST_H
#define TOOLS_MODEL_REQUEST_H

#include <cubby/value.h>

cubby_value *request_body(const cubby_value *request, const char *model_name);

#endif
