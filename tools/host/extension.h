/* What the layer above adds to the host: tools and words for a turn's model, work on a clock, or a
 * say in whether a turn may go on. To a plugin these are ordinary granted tools and prompt. */
#ifndef TOOLS_HOST_EXTENSION_H
#define TOOLS_HOST_EXTENSION_H

#include "tools/host/platform.h"

#define HOST_MAX_EXTENSIONS 16

typedef struct host_turn host_turn;
typedef struct host_call host_call;

/* Arrays that an extension adds to. All of it is paid for in every request of the turn, and a
 * provider's cache works only while it stays the same from turn to turn. */
typedef struct host_offer {
    /* {name, description, parameters, group?, changes?}. A scope may name a tool by its `group`.
     * Unless `changes` is false, confirmation asks first, under its `title` if it has one. A name
     * that is taken is left out. The plugin is given any `source`, and with `uses_box` it is told
     * to bind its box before a call. */
    cubby_value *tools;
    cubby_value *skills; /* {skill_name, description} */
    cubby_value *notes;  /* Paragraphs for the prompt. They hold nothing that a user wrote. */
} host_offer;

/* Each may be NULL, and gets the extension's `user`. */
typedef struct host_extension_type {
    /* host_open() starts it before any turn. host_close() stops it first of all, also if it never
     * started. Turns that are being cut may still use it, but its own threads must have ended. */
    int (*start)(void *user, host *host, cubby_error *error);
    void (*stop)(void *user);

    /* Frees it. For whoever made it, after host_close(). */
    void (*close)(void *user);

    /* Tries it without a host, and adds {name, status: "ok" | "note" | "failed", detail} to
     * `findings`. Blocks. */
    void (*check)(void *user, cubby_value *findings);

    /* The rest run on several threads at once. This one is asked as a turn starts. */
    void (*offer)(void *user, host_turn *turn, const host_offer *offer, cubby_wait wait);

    /* Runs a tool that it offered to the call's turn. The model is shown a failure's message. */
    int (*call)(void *user, host_call *call, const char *name, const cubby_value *parameters,
                cubby_value **result, cubby_error *error);

    /* Whether a turn may start, or ask its model again. The chat is told a failure's message. */
    int (*admit)(void *user, host_turn *turn, cubby_error *error);

    /* A platform has refused a reply because its chat is closed: the bot was removed or blocked. */
    void (*chat_closed)(void *user, const chat_name *chat);
} host_extension_type;

typedef struct host_extension {
    const host_extension_type *type;
    void *user;
} host_extension;

/* It starts as zeros. */
typedef struct host_extensions {
    host_extension items[HOST_MAX_EXTENSIONS];
    size_t count;
} host_extensions;

void host_extensions_add(host_extensions *self, host_extension added);
void host_extensions_clear(host_extensions *self); /* Closes each. */

/* For `check`. */
void host_findings_add_take(cubby_value *findings, const char *name, const char *status,
                            cubby_value *detail);

/* The `user` of the extension of this type, or NULL. */
void *host_extensions_find(const host_extensions *self, const host_extension_type *type);
void *host_extension_find(const host *host, const host_extension_type *type);

#endif
