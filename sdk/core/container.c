/* Arrays and objects. An object is an ordered list, with a hash table once it is large. */
#include "sdk/core/value_layout.h"

#include <string.h>

#define MIN_GROWN_CAPACITY 8
#define MAX_CAPACITY (1u << 28)

static bool is_a(const cubby_value *value, cubby_type type) {
    return value != NULL && value->type == type;
}

static cubby_text key_text(const cubby_value *key) {
    return (cubby_text){key->data, key->size};
}

static uint32_t hash_key(const cubby_value *object, cubby_text key) {
    /* Seeded by an address, so that a peer cannot prepare keys that collide. */
    uint64_t hash = (uintptr_t)object;
    for (size_t i = 0; i < key.size; i++) {
        hash = (hash ^ (unsigned char)key.data[i]) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 29;
    }
    return (uint32_t)hash;
}

/* The table's entry for `key`, or the empty one where it belongs. */
static uint32_t *index_entry(const cubby_value *object, cubby_text key) {
    uint32_t mask = 2 * object->capacity - 1;
    uint32_t at = hash_key(object, key) & mask;
    while (object->index[at] != 0 &&
           !value_has_text(object->slots[object->index[at] - 1].key, key)) {
        at = (at + 1) & mask;
    }
    return &object->index[at];
}

/* Without memory for the table, lookups just search the list. */
static void index_rebuild(cubby_value *object) {
    free(CUBBY_MOVE(object->index));
    if (object->type == CUBBY_OBJECT && object->capacity > VALUE_MAX_UNINDEXED) {
        object->index = calloc((size_t)2 * object->capacity, sizeof *object->index);
    }
    for (uint32_t i = 0; object->index != NULL && i < object->count; i++) {
        *index_entry(object, cubby_key_at(object, i)) = i + 1;
    }
}

static value_slot *slot_find(const cubby_value *object, cubby_text key) {
    if (!is_a(object, CUBBY_OBJECT)) {
        return NULL;
    }
    if (object->index != NULL) {
        uint32_t position = *index_entry(object, key);
        return position == 0 ? NULL : &object->slots[position - 1];
    }
    for (size_t i = 0; i < object->count; i++) {
        if (value_has_text(object->slots[i].key, key)) {
            return &object->slots[i];
        }
    }
    return NULL;
}

/* To a power of two, which the hash table needs. */
static bool grow(cubby_value *container) {
    uint32_t capacity = MIN_GROWN_CAPACITY;
    while (capacity <= container->count) {
        capacity *= 2;
    }
    value_slot *own = container->owns_room ? container->slots : NULL;
    value_slot *slots = capacity > MAX_CAPACITY ? NULL : reallocarray(own, capacity, sizeof *slots);
    if (slots == NULL) {
        container->failed = true;
        return false;
    }
    if (!container->owns_room) {
        memcpy(slots, container->slots, container->count * sizeof *slots);
    }
    container->owns_room = true;
    container->slots = slots;
    container->capacity = capacity;
    index_rebuild(container);
    return true;
}

static bool make_room(cubby_value *container) {
    return container->count < container->capacity || grow(container);
}

static void slot_set_take(cubby_value *container, value_slot *slot, cubby_value *member) {
    container->failed |= member != NULL && member->failed;
    if (slot->value != NULL) {
        cubby_value_free(slot->value);
    }
    slot->value = member == NULL ? cubby_null() : member;
}

static void slots_remove(cubby_value *container, size_t index, size_t count) {
    for (size_t i = index; i < index + count; i++) {
        cubby_value_free(container->slots[i].key);
        cubby_value_free(container->slots[i].value);
    }
    container->count -= (uint32_t)count;
    memmove(&container->slots[index], &container->slots[index + count],
            (container->count - index) * sizeof(value_slot));
    index_rebuild(container);
}

void cubby_array_insert_take(cubby_value *array, size_t index, cubby_value *item) {
    if (!is_a(array, CUBBY_ARRAY) || !make_room(array)) {
        cubby_value_free(item);
        return;
    }
    index = index < array->count ? index : array->count;
    value_slot *slot = &array->slots[index];
    if (index < array->count) {
        memmove(slot + 1, slot, (array->count - index) * sizeof *slot);
    }
    array->count++;
    *slot = (value_slot){0};
    slot_set_take(array, slot, item);
}

void cubby_array_push_take(cubby_value *array, cubby_value *item) {
    cubby_array_insert_take(array, SIZE_MAX, item);
}

void cubby_array_set_take(cubby_value *array, size_t index, cubby_value *item) {
    if (is_a(array, CUBBY_ARRAY) && index < array->count) {
        slot_set_take(array, &array->slots[index], item);
    } else {
        cubby_value_free(item);
    }
}

void cubby_array_remove(cubby_value *array, size_t index, size_t count) {
    if (is_a(array, CUBBY_ARRAY) && index < array->count) {
        slots_remove(array, index, count < array->count - index ? count : array->count - index);
    }
}

/* Keys are kept as UTF-8 without NUL, which is what both encodings can carry. */
static cubby_value *key_new(cubby_text key) {
    cubby_value *name = name_keep(key);
    if (name != NULL) {
        return name;
    }
    if (!cubby_text_has_nul(key) && cubby_text_is_utf8(key)) {
        return cubby_string_text(key);
    }
    cubby_buffer clean = cubby_buffer_init(3 * key.size);
    for (const char *nul; key.size > 0 && (nul = memchr(key.data, '\0', key.size));) {
        size_t before = (size_t)(nul - key.data);
        cubby_buffer_append_utf8(&clean, (cubby_text){key.data, before});
        cubby_buffer_append_string(&clean, "\xEF\xBF\xBD");
        key = (cubby_text){nul + 1, key.size - before - 1};
    }
    cubby_buffer_append_utf8(&clean, key);
    return cubby_string_take(&clean);
}

static void member_set_take(cubby_value *object, cubby_value *key, cubby_value *member) {
    value_slot *slot = NULL;
    if (is_a(object, CUBBY_OBJECT) && key->failed) {
        object->failed = true;
    } else if (is_a(object, CUBBY_OBJECT) && !(slot = slot_find(object, key_text(key))) &&
               make_room(object)) {
        slot = &object->slots[object->count++];
        *slot = (value_slot){.key = CUBBY_MOVE(key)};
        if (object->index != NULL) {
            *index_entry(object, key_text(slot->key)) = object->count;
        }
    }
    if (key != NULL) {
        cubby_value_free(key);
    }
    if (slot != NULL) {
        slot_set_take(object, slot, member);
    } else {
        cubby_value_free(member);
    }
}

void cubby_object_set_text_take(cubby_value *object, cubby_text key, cubby_value *member) {
    member_set_take(object, key_new(key), member);
}

void object_set_string_take(cubby_value *object, cubby_value *key, cubby_value *member) {
    if (value_is_constant(key)) {
        member_set_take(object, key, member);
    } else {
        cubby_object_set_text_take(object, key_text(key), member);
        cubby_value_free(key);
    }
}

void cubby_object_set_take(cubby_value *object, const char *key, cubby_value *member) {
    cubby_object_set_text_take(object, cubby_text_of(key), member);
}

void cubby_object_remove(cubby_value *object, const char *key) {
    value_slot *slot = slot_find(object, cubby_text_of(key));
    if (slot != NULL) {
        slots_remove(object, (size_t)(slot - object->slots), 1);
    }
}

void cubby_object_merge(cubby_value *object, const cubby_value *other) {
    for (size_t i = 0; is_a(other, CUBBY_OBJECT) && i < other->count; i++) {
        member_set_take(object, cubby_value_ref(other->slots[i].key),
                        cubby_value_ref(other->slots[i].value));
    }
}

cubby_value *cubby_value_copy(const cubby_value *value) {
    if (!is_a(value, CUBBY_ARRAY) && !is_a(value, CUBBY_OBJECT)) {
        return cubby_value_ref(value);
    }
    /* A copy is made to be changed. */
    cubby_value *copy = value_container(value->type, value->count + 1);
    cubby_object_merge(copy, value);
    for (size_t i = 0; value->type == CUBBY_ARRAY && i < value->count; i++) {
        cubby_array_push_take(copy, cubby_value_ref(value->slots[i].value));
    }
    if (value->failed && !copy->failed) {
        copy->failed = true;
    }
    return copy;
}

cubby_value *cubby_object_take(const cubby_member *members, size_t count) {
    cubby_value *object = value_container(CUBBY_OBJECT, count);
    for (size_t i = 0; i < count; i++) {
        if (members[i].value != NULL) {
            cubby_object_set_take(object, members[i].key, members[i].value);
        }
    }
    return object;
}

cubby_value *cubby_array_take(cubby_value *const *items, size_t count) {
    cubby_value *array = value_container(CUBBY_ARRAY, count);
    for (size_t i = 0; i < count; i++) {
        if (items[i] != NULL) {
            cubby_array_push_take(array, items[i]);
        }
    }
    return array;
}

size_t cubby_count(const cubby_value *container) {
    return is_a(container, CUBBY_ARRAY) || is_a(container, CUBBY_OBJECT) ? container->count : 0;
}

const cubby_value *cubby_at(const cubby_value *container, size_t index) {
    return index < cubby_count(container) ? container->slots[index].value : NULL;
}

cubby_text cubby_key_at(const cubby_value *object, size_t index) {
    bool exists = is_a(object, CUBBY_OBJECT) && index < object->count;
    return exists ? key_text(object->slots[index].key) : (cubby_text){"", 0};
}

const cubby_value *cubby_get_text_key(const cubby_value *object, cubby_text key) {
    const value_slot *slot = slot_find(object, key);
    return slot == NULL ? NULL : slot->value;
}

const cubby_value *cubby_get(const cubby_value *object, const char *key) {
    return key == NULL ? NULL : cubby_get_text_key(object, (cubby_text){key, strlen(key)});
}

const cubby_value *cubby_get_path(const cubby_value *object, const char *path) {
    for (;;) {
        size_t size = strcspn(path, ".");
        object = cubby_get_text_key(object, (cubby_text){path, size});
        if (path[size] == '\0') {
            return object;
        }
        path += size + 1;
    }
}

bool cubby_get_bool(const cubby_value *object, const char *key, bool fallback) {
    return cubby_as_bool(cubby_get(object, key), fallback);
}

int64_t cubby_get_int(const cubby_value *object, const char *key, int64_t fallback) {
    return cubby_as_int(cubby_get(object, key), fallback);
}

const char *cubby_get_string(const cubby_value *object, const char *key, const char *fallback) {
    return cubby_as_string(cubby_get(object, key), fallback);
}

cubby_text cubby_get_text(const cubby_value *object, const char *key) {
    return cubby_as_text(cubby_get(object, key));
}
