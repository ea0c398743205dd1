/* Where boxes were last seen. A table of fixed size, in which a newer entry may oust another. */
#include "box/cluster/internal.h"

#include <string.h>

static cached_owner *slot_of(cluster *self, const char *label) {
    size_t hash = 0;
    while (*label) {
        hash = hash * 31 + (unsigned char)*label++;
    }
    return &self->owner_cache[hash % OWNER_CACHE_SIZE];
}

static cached_owner last_of(cluster *self, const char *label) {
    CUBBY_LOCK(&self->mutex);
    const cached_owner *seen = slot_of(self, label);
    bool good = seen->owner && seen->owner->problem.code == 0 && strcmp(seen->label, label) == 0;
    return good ? *seen : (cached_owner){0};
}

replica *owner_cache_recall(cluster *self, const char *label) {
    cached_owner seen = last_of(self, label);
    bool holds = seen.owner && seen.connection == line_connection(&seen.owner->questions);
    return holds ? seen.owner : NULL;
}

void owner_cache_note(cluster *self, const char *label, replica *owner) {
    uint64_t connection = owner ? line_connection(&owner->questions) : 0;
    CUBBY_LOCK(&self->mutex);
    cached_owner *slot = slot_of(self, label);
    if (connection != 0 && strlen(label) < sizeof slot->label) {
        *slot = (cached_owner){.owner = owner, .connection = connection};
        memcpy(slot->label, label, strlen(label));
    } else if (strcmp(slot->label, label) == 0) {
        *slot = (cached_owner){0};
    }
}
