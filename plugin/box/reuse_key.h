/* The key that decides which runs share a box. Pure. */
#ifndef PLUGIN_BOX_REUSE_KEY_H
#define PLUGIN_BOX_REUSE_KEY_H

#include <cubby/value.h>

/* The names that a template may use: the context's variables, overlaid with the run's facts. */
cubby_value *reuse_key_names(const cubby_value *context);

/* One of those but `global`, borrowed from the context, or NULL. */
const cubby_value *reuse_key_name(const cubby_value *context, const char *name);

/* Fills `{name}` in a template, where `{{` and `}}` are braces. */
int reuse_key_fill(const cubby_value *template, const cubby_value *names, cubby_value **key,
                   cubby_error *error);

/* The key to ask the host for: BOT:KEY, which no other bot, and no other values, can give. For
 * `{global}`, and in a host without bots, it is the same as reuse_key_fill() gives. */
int reuse_key_of_bot(const cubby_value *template, const cubby_value *names, cubby_value **key,
                     cubby_error *error);

/* What a template's keys depend on. A name that may differ between a chat's members counts as
 * doing so. */
bool reuse_key_is_for_one_message(const cubby_value *template);
bool reuse_key_is_for_one_member(const cubby_value *template);
bool reuse_key_names_bot(const cubby_value *template);

/* Whether a sender's key stays the same over a chat's messages and conversations. */
bool reuse_key_lasts(const cubby_value *template);

#endif
