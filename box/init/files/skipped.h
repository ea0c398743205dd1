/* What a search passed over, so that no miss is silent. */
#ifndef BOX_INIT_FILES_SKIPPED_H
#define BOX_INIT_FILES_SKIPPED_H

#include <cubby/value.h>

typedef enum skip_cause {
    SKIP_ENCODING,
    SKIP_UNCONVERTED,
    SKIP_BINARY,
    SKIP_UNREADABLE,
    SKIP_LINK,
    SKIP_CLUTTER,
    SKIP_CAUSES,
} skip_cause;

typedef struct skipped {
    int64_t counts[SKIP_CAUSES];
    cubby_buffer paths[SKIP_CAUSES]; /* The first few. */
} skipped;

void skipped_clear(skipped *skipped);
void skipped_add(skipped *skipped, skip_cause cause, const char *path);

/* Sentences for the caller, as a string; NULL if nothing was skipped. */
cubby_value *skipped_notice(const skipped *skipped);

#endif
