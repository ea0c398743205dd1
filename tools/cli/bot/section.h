/* A mapping of the bot's file, read through tables of flags. --box-memory is the key `memory`, and
 * --idle-stop is `idle_stop`. Letter case does not count, and - stands for _. */
#ifndef TOOLS_CLI_BOT_SECTION_H
#define TOOLS_CLI_BOT_SECTION_H

#include "tools/cli/bot/document.h"
#include "tools/cli/command.h"

typedef struct section {
    const char *title; /* For messages. */
    const flag_group *groups;
    size_t group_count;
    const char *const *others; /* Keys that the caller reads. NULL ends them. */
} section;

#define SECTION_OTHERS(...) .others = ((const char *const[]){__VA_ARGS__, NULL})

/* Fills the groups' targets, which borrow from the document, and reports what is wrong there. A key
 * without a value is as good as absent. A list may be one value. Lists are added to `kept`. */
void section_read(document *file, const cubby_value *node, const section *shape, cubby_value *kept);

/* The member of a mapping that a key names, or NULL. */
const cubby_value *section_get(const cubby_value *node, const char *key);

/* The node's members, or NULL if it is null. Anything else is reported, and gives NULL. */
const cubby_value *section_members(document *file, const cubby_value *node, const char *title);

/* A new array of the nodes in a list, or of the one node that stands in its place. */
cubby_value *section_items(const cubby_value *node);

/* The same as an array of strings. An item that is not text is reported. */
cubby_value *section_list(document *file, const cubby_value *node, const char *key);

/* Which of `keys`, an array of strings, a mapping's member has. NULL if it has no value, or if its
 * key is unknown or repeated, which is reported. */
const char *section_key_at(document *file, const cubby_value *node, size_t index, const char *title,
                           const cubby_value *keys);

/* `Did you mean NAME?` if one of `names` is near, or else a sentence that lists them. */
cubby_value *section_suggest(const cubby_value *names, const char *typed);

#endif
