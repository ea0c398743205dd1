/* The key that decides which runs share a box. Pure. */
#ifndef PLUGIN_BOX_REUSE_KEY_H
#define PLUGIN_BOX_REUSE_KEY_H

#include <cubby/value.h>

/* The names that a template may use: the context's variables, overlaid with the run's facts. */
cubby_value *reuse_key_names(const cubby_value *context);

/* Fills `{name}` in a template, where `{{` and `}}` are braces. */
int reuse_key_fill(const cubby_value *template, const cubby_value *names, cubby_value **key,
                   cubby_error *error);

#endif
