/* What a turn has of the things that are given only to some people or chats. A turn's scope is
 * settled as it starts, before anything is offered to it. docs/bot-scopes.md has the rules. */
#ifndef TOOLS_HOST_TURN_SCOPE_H
#define TOOLS_HOST_TURN_SCOPE_H

#include "tools/host/host.h"

#define SCOPE_BOX_TOOLS "box" /* The group of the box's own tools. */

/* Adds the extension that gives out {everybody, scopes, remarks}, which it borrows, like `models`.
 *
 * `everybody` is {folders?, image?}. `remarks` are sentences for the operator. A scope is {name,
 * people, chats} and any of: tools, skills   arrays of names. A tool's is its own, its group's, or
 * GROUP/OWN_NAME folders         {name: a folder of the machine} variables       {NAME: text}
 *   network         a policy without rules; `rules` and `deny` are lists as a policy has them
 *   image           a name
 *   models          {first, count}: a part of `models`
 * The keys of `people` and `chats` are ACCOUNT:ID. */
int scopes_add(host_extensions *extensions, const cubby_value *given, const host_model *models,
               cubby_error *error);

/* A sentence for each GROUP/OWN_NAME of the scopes that `tools` lacks, though it has others of that
 * group. `tools` is as a host_offer's, with `own_name` beside `group`. */
cubby_value *scopes_find_typos(const host_extensions *extensions, const cubby_value *tools);

/* Also adds to the turn's folders and notes. */
int scope_settle(host_turn *turn, cubby_error *error);

/* `group` may be NULL. It is also true if the turn has any GROUP/OWN_NAME of that group. */
bool scope_allows_tool(const host_turn *turn, const char *name, const char *group);
bool scope_allows_skill(const host_turn *turn, const char *name);

/* For a group whose tools have an `own_name`: takes out of an array of all of them those that the
 * turn may not have. */
void scope_choose_tools(const host_turn *turn, cubby_value *tools);

typedef struct scope_models {
    const host_model *items;
    size_t count;
    bool are_own; /* They are a scope's, and not the host's. */
} scope_models;

/* The only models that the turn may call. */
scope_models scope_models_of(const host_turn *turn);

/* All of it is the turn's. */
typedef struct scope_box {
    const cubby_value *variables; /* Beside the host's own. May be NULL. */
    const cubby_value *network;   /* The whole policy. NULL is off. */
    const char *image;            /* May be NULL. */
    bool for_chat, for_person;    /* The turn has something that was given to that. */
    bool is_personal;             /* Its box is meant to be its sender's alone. */
} scope_box;
scope_box scope_box_of(const host_turn *turn);

/* The text with [$NAME] in place of each variable's value. A value of under 12 bytes stays, since
 * it is a setting, and could be any word. */
cubby_value *scope_mask(const cubby_value *variables, cubby_text text);

/* Adds the extension that, as the host starts, stops the scoped boxes that have outlived the last
 * one. It is needed also when no scope is left. */
void scopes_add_sweep(host_extensions *extensions);

#endif
