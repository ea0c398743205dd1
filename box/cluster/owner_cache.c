/* Where boxes were last seen. A table of fixed size, in which a newer sighting may oust another. */
#include "box/cluster/internal.h"

#include <string.h>

static sighting *slot_of(cluster *self, const char *label) {
    size_t hash = 0;
    while (*label) {
        hash = hash * 31 + (unsigned char)*label++;
    }
    return &self->sightings[hash % SIGHTING_COUNT];
}

static sighting last_of(cluster *self, const char *label) {
    CUBBY_LOCK(&self->mutex);
    const sighting *seen = slot_of(self, label);
    bool good = seen->owner && seen->owner->problem.code == 0 && strcmp(seen->label, label) == 0;
    return good ? *seen : (sighting){0};
}

replica *sighting_recall(cluster *self, const char *label) {
    sighting seen = last_of(self, label);
    bool holds = seen.owner && seen.connection == line_connection(&seen.owner->questions);
    return holds ? seen.owner : NULL;
}

void sighting_note(cluster *self, const char *label, replica *owner) {
    uint64_t connection = owner ? line_connection(&owner->questions) : 0;
    CUBBY_LOCK(&self->mutex);
    sighting *slot = slot_of(self, label);
    if (connection != 0 && strlen(label) < sizeof slot->label) {
        *slot = (sighting){.owner = owner, .connection = connection};
        memcpy(slot->label, label, strlen(label));
    } else if (strcmp(slot->label, label) == 0) {
        *slot = (sighting){0};
    }
}
