/* Short keys, kept once for the whole process. The same few hundred make up nearly every message,
 * and would else be half of all allocations. Once the table is full, a new key is a plain string.
 */
#include "sdk/core/value_layout.h"

#include <string.h>

#define MAX_NAMES 1024
#define MAX_NAME_BYTES 23
#define PLACE_BITS 12
#define MAX_PROBES 8

static struct {
    cubby_value value;
    char text[MAX_NAME_BYTES + 1];
} names[MAX_NAMES];
static atomic_uint name_count;

/* Positions in `names`, from 1. A place is filled once, and never changes after that. */
static atomic_ushort places[1 << PLACE_BITS];

/* The place that has `text`, or the empty one where it belongs, or NULL. */
static atomic_ushort *place_find(cubby_text text, cubby_value **name) {
    if (text.size == 0 || text.size > MAX_NAME_BYTES) {
        return NULL;
    }
    uint32_t hash = 0;
    for (size_t i = 0; i < text.size; i++) {
        hash = (hash + (unsigned char)text.data[i]) * 0x9E3779B1u;
    }
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        atomic_ushort *place = &places[((hash >> (32 - PLACE_BITS)) + probe) % CUBBY_COUNT(places)];
        unsigned position = atomic_load_explicit(place, memory_order_acquire);
        if (position == 0) {
            return place;
        }
        if (value_has_text(&names[position - 1].value, text)) {
            *name = &names[position - 1].value;
            return place;
        }
    }
    return NULL;
}

cubby_value *name_find(cubby_text text) {
    cubby_value *name = NULL;
    place_find(text, &name);
    return name;
}

/* Ids and paths are keys too, and would soon fill the table. */
static bool is_word(cubby_text text) {
    for (size_t i = 0; i < text.size; i++) {
        char letter = (char)(text.data[i] | ('a' - 'A'));
        if ((letter < 'a' || letter > 'z') && text.data[i] != '_' && text.data[i] != '-') {
            return false;
        }
    }
    return true;
}

cubby_value *name_keep(cubby_text text) {
    cubby_value *name = NULL;
    atomic_ushort *place = place_find(text, &name);
    if (name || !place || !is_word(text) || name_count >= MAX_NAMES) {
        return name;
    }
    unsigned index = atomic_fetch_add(&name_count, 1);
    if (index >= MAX_NAMES) {
        return NULL;
    }
    memcpy(names[index].text, text.data, text.size);
    name = &names[index].value;
    *name = (cubby_value){.type = CUBBY_STRING, .data = names[index].text, .size = text.size};
    /* If another thread has taken the place, this name is still good, but is not found again. */
    atomic_compare_exchange_strong(place, &(unsigned short){0}, (unsigned short)(index + 1));
    return name;
}
