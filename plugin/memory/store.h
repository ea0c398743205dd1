/* Named, versioned values in the host's state. They need no box.
 *
 * A value belongs to one bot, one chat and one reuse key, so chats that share a box share no value.
 * Where members have a box each, it belongs to one member. A key that changes with each message or
 * conversation does not count, and neither does one that the host requires. */
#ifndef PLUGIN_MEMORY_STORE_H
#define PLUGIN_MEMORY_STORE_H

#include "plugin/link.h"

struct store_name {
    const char *name;
    int64_t version; /* A value of another version is not read, and a later one is not replaced. */
    bool lasts;      /* Into a new conversation. Keep these small: other chats' runs carry them. */
};

/* Works out whose the run's values are. Call it before the rest. */
void store_init(struct link *link);

/* Whether the host keeps state for this run. */
bool store_is_there(const struct link *link);

/* The value as it was when the run began, or NULL. It is borrowed from the run's context, so this
 * makes no call. */
const cubby_value *store_get(const struct link *link, const struct store_name *name);

/* Blocks for one call, which is tried even after a stop. A host takes 256 KiB of JSON. */
int store_set(struct link *link, const struct store_name *name, const cubby_value *value,
              cubby_error *error);

/* The same without waiting. The caller finishes and clears `request`, which starts empty. */
int store_send(struct link *link, const struct store_name *name, const cubby_value *value,
               cubby_request *request, cubby_error *error);

/* Reads the present value, which may be NULL, and stores what `change` makes of it. If that leaves
 * `changed` NULL, nothing is stored. The plugin's other runs wait their turn. */
typedef int store_change(const cubby_value *present, void *state, cubby_value **changed,
                         cubby_error *error);
int store_update(struct link *link, const struct store_name *name, store_change *change,
                 void *state, cubby_error *error);

#endif
