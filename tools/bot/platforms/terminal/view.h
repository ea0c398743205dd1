/* What the user of `cubby chat` sees: the answer on stdout, and progress on stderr. Any thread. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_VIEW_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_VIEW_H

#include "tools/host/platform.h"

typedef struct view {
    pthread_mutex_t lock;
    bool streaming;           /* Else only finished messages are printed. */
    bool terminal;            /* Stdout is one, so the answer is escaped too. */
    bool line_open;           /* The answer's last line has no newline yet. */
    cubby_error failure;      /* Why the answer could not be written. */
    cubby_value *shown;       /* What this run has streamed. */
    cubby_value *undelivered; /* {a file's id: the error that was last shown for it} */
} view;

void view_init(view *view, bool interactive);
void view_clear(view *view);

/* Shows one of a host_observer's records, if it is for the user. */
void view_show(view *view, const char *kind, const cubby_value *record);

/* Also true for a run that completed only to hand over its files, naming a failure as its reason.
 */
bool outcome_failed(const cubby_value *outcome);

/* Shows a reply that is text: an answer on stdout, and the rest on stderr. */
void view_send(view *view, const platform_reply *reply);

/* Shows what is new in a draft, or finishes it. False if drafts are not shown. */
bool view_edit(view *view, const platform_reply *reply);

/* One line on stderr, escaped. */
void view_note(view *view, const char *format, ...) CUBBY_PRINTF(2, 3);

#endif
