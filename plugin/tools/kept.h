/* The results of a run that were cut, and the tool that reads the rest of them. It needs no box. */
#ifndef PLUGIN_TOOLS_KEPT_H
#define PLUGIN_TOOLS_KEPT_H

#include <cubby/value.h>

#define KEPT_TOOL "read_cut_result"

/* Starts as zeros. */
struct kept {
    cubby_value *texts; /* The latest, oldest first: 32 MiB at most. */
    size_t dropped, bytes;
};

void kept_clear(struct kept *kept);

/* The number by which the model will name the next text that is added. */
size_t kept_next_number(const struct kept *kept);
void kept_add(struct kept *kept, const cubby_value *text);

/* The tool as the model sees it. */
cubby_value *kept_tool(void);

/* Serves one call: up to `max_chars` of a text, and a line on what follows. */
int kept_read(const struct kept *kept, const cubby_value *parameters, size_t max_chars,
              cubby_value **part, cubby_error *error);

/* Appends the sentence that tells the model how to go on from `offset`. */
void kept_append_way(cubby_buffer *out, size_t number, size_t offset);

#endif
