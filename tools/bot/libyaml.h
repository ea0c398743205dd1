/* libyaml, loaded on first use, so that the commands that read no YAML start as fast as ever. */
#ifndef TOOLS_BOT_LIBYAML_H
#define TOOLS_BOT_LIBYAML_H

#include <cubby/error.h>
#include <yaml.h>

#define LIBYAML_FUNCTIONS(X) \
    X(parser_initialize) X(parser_delete) X(parser_set_input_string) X(parser_parse) X(event_delete)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBYAML_MEMBER(name) __typeof__(yaml_##name) *name;
typedef struct libyaml_functions {
    LIBYAML_FUNCTIONS(LIBYAML_MEMBER)
} libyaml_functions;

/* libyaml.parser_parse() is yaml_parser_parse(), once libyaml_load() has succeeded. */
extern libyaml_functions libyaml;
int libyaml_load(cubby_error *error);

#endif
