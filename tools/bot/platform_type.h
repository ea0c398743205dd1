/* A kind of chat network, as `cubby bot` sees it: how a login is described, opened and tried. */
#ifndef TOOLS_BOT_PLATFORM_TYPE_H
#define TOOLS_BOT_PLATFORM_TYPE_H

#include "tools/host/host.h"

/* Borrowed until `close`. */
typedef struct platform_login {
    const char *url;   /* Without a last slash. */
    const char *token; /* Empty only where the type lets it be. It is in no error and no log. */
} platform_login;

typedef struct platform_type {
    const char *name;        /* As `type` in the bot's file. */
    const char *title;       /* As people write it. */
    const char *default_url; /* NULL if the operator must give one. */
    bool token_is_optional;

    /* A sentence or two each, for `cubby bot init`: where it is found, and what it looks like. */
    const char *url_help, *token_help, *id_help;

    /* What ids look like, as fnmatch() patterns with FNM_EXTMATCH. */
    const char *person_ids, *chat_ids;

    /* Checks the login's form, and calls nobody. `opened` is the `user` of every other function. */
    int (*open)(const platform_login *login, void **opened, cubby_error *error);
    void (*close)(void *user);

    /* Tries the login, and neither sends nor takes a message. Gives {id, name, notes}: who the bot
     * is there, and sentences on what its operator should change. A failure says what is wrong in
     * the platform's own terms. */
    int (*check)(void *user, cubby_value **report, cubby_wait wait, cubby_error *error);

    platform platform;
} platform_type;

/* `pattern` is a type's `person_ids` or `chat_ids`. */
bool platform_id_fits(const char *pattern, const char *id);

#endif
