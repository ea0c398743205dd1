/* The check descends with a chain of places, so that only a mistake pays for its message. */
#include "sdk/core/fields.h"

#define KEY_RULES (FIELDS_OPEN | FIELDS_NULL_IS_ABSENT | FIELDS_DESCRIBED)
#define SHOWN_KEY_CHARS 64
#define MAX_WORDS_BYTES sizeof((cubby_error){0}.message)

typedef struct place {
    const struct place *parent;
    const char *key; /* NULL for an array's item, and for a whole that has no name. */
    size_t index;
    int depth;
    unsigned rules;
    cubby_error *error;
} place;

static place place_inside(const place *parent, const char *key, size_t index) {
    return (place){parent, key, index, parent->depth + 1, parent->rules, parent->error};
}

static void path_append(cubby_buffer *path, const place *at) {
    if (at->parent) {
        path_append(path, at->parent);
    }
    if (at->key) {
        cubby_buffer_append_string(path, path->size > 0 ? "." : "");
        cubby_buffer_append_text(path,
                                 cubby_text_head_chars(cubby_text_of(at->key), SHOWN_KEY_CHARS));
    } else if (at->parent) {
        cubby_buffer_printf(path, "[%zu]", at->index);
    }
}

/* Fails with a sentence whose subject is the place. */
CUBBY_PRINTF(2, 3)
static int refuse(const place *at, const char *format, ...) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(MAX_WORDS_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer cause = cubby_buffer_init(MAX_WORDS_BYTES);
    path_append(&path, at);
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&cause, format, arguments);
    va_end(arguments);
    const char *said = cubby_buffer_text(&cause).data;
    return path.size > 0 ? cubby_fail(at->error, CUBBY_INVALID, "\"%s\" %s", path.data, said)
                         : cubby_fail(at->error, CUBBY_INVALID, "it %s", said);
}

/* Fails with a whole message, after the place. */
static int pass_on(const place *at, const cubby_error *cause) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(MAX_WORDS_BYTES);
    path_append(&path, at);
    return cubby_fail(at->error, cause->code, "%s%s%s", cubby_buffer_text(&path).data,
                      path.size > 0 ? ": " : "", cause->message);
}

static void list_append(cubby_buffer *list, const char *separator, const char *word) {
    cubby_buffer_printf(list, "%s%s", list->size > 0 ? separator : "", word);
}

static int refuse_type(const place *at, const field *row, cubby_type found) {
    CUBBY_AUTO_BUFFER cubby_buffer types = cubby_buffer_init(MAX_WORDS_BYTES);
    for (unsigned type = CUBBY_BOOL; type <= CUBBY_OBJECT; type++) {
        if (row->kind & 1U << type) {
            list_append(&types, " or ", cubby_type_name((cubby_type)type));
        }
    }
    return refuse(at, "must be of type %s, not %s", cubby_buffer_text(&types).data,
                  cubby_type_name(found));
}

static int refuse_key(const place *at, const field *fields, cubby_text key) {
    CUBBY_AUTO_BUFFER cubby_buffer known = cubby_buffer_init(MAX_WORDS_BYTES);
    for (const field *row = fields; row->name; row++) {
        list_append(&known, ", ", row->name);
    }
    cubby_error cause;
    cubby_fail(&cause, CUBBY_INVALID, "unknown key \"%.*s\"; the keys here are: %s",
               (int)cubby_text_head_chars(key, SHOWN_KEY_CHARS).size, key.data,
               cubby_buffer_text(&known).data);
    return pass_on(at, &cause);
}

static int range_check(const cubby_value *number, const field *row, const place *at) {
    int64_t most = row->maximum ? row->maximum : INT64_MAX, whole = cubby_as_int(number, 0);
    double real = cubby_as_float(number, 0);
    if (cubby_value_is(number, CUBBY_INT) ? whole >= row->minimum && whole <= most
                                          : real >= (double)row->minimum && real <= (double)most) {
        return 0;
    }
    return row->maximum
               ? refuse(at, "must be from %lld to %lld", (long long)row->minimum, (long long)most)
               : refuse(at, "must be at least %lld", (long long)row->minimum);
}

static int size_check(size_t size, const char *unit, const field *row, const place *at) {
    if (size == 0 && (row->kind & FIELD_NOT_EMPTY)) {
        return refuse(at, "must not be empty");
    }
    return row->maximum && size > (size_t)row->maximum
               ? refuse(at, "must have at most %lld %s", (long long)row->maximum, unit)
               : 0;
}

static int string_check(cubby_text text, const field *row, const place *at) {
    if (row->choices) {
        CUBBY_AUTO_BUFFER cubby_buffer choices = cubby_buffer_init(MAX_WORDS_BYTES);
        for (const char *const *choice = row->choices; *choice; choice++) {
            if (cubby_text_equals(text, *choice)) {
                return 0;
            }
            list_append(&choices, ", ", *choice);
        }
        return refuse(at, "must be one of: %s", cubby_buffer_text(&choices).data);
    }
    if ((row->kind & FIELD_NO_NUL) && cubby_text_has_nul(text)) {
        return refuse(at, "must not hold a NUL character");
    }
    return size_check(row->maximum ? cubby_text_count_chars(text) : text.size, "characters", row,
                      at);
}

static bool is_absent(const cubby_value *value, unsigned rules) {
    return !value || ((rules & FIELDS_NULL_IS_ABSENT) && cubby_value_is(value, CUBBY_NULL));
}

static int value_check(const cubby_value *value, const field *row, place at);

/* Keys come first: a misspelt one is the cause of the required one that is missing. */
static int members_check(const cubby_value *object, const field *fields, const place *at) {
    for (size_t i = 0; !(at->rules & FIELDS_OPEN) && i < cubby_count(object); i++) {
        cubby_text key = cubby_key_at(object, i);
        bool is_comment = (at->rules & FIELDS_DESCRIBED) && cubby_text_equals(key, "description");
        if (!is_comment && !is_absent(cubby_at(object, i), at->rules) &&
            !fields_find(fields, key)) {
            return refuse_key(at, fields, key);
        }
    }
    for (const field *row = fields; row->name; row++) {
        const cubby_value *member = cubby_get(object, row->name);
        CUBBY_TRY(value_check(is_absent(member, at->rules) ? NULL : member, row,
                              place_inside(at, row->name, 0)));
    }
    return 0;
}

static int container_check(const cubby_value *container, const field *row, const place *at) {
    if (at->depth >= CUBBY_MAX_DEPTH) {
        return cubby_fail(at->error, CUBBY_INVALID, "values are nested more than %d deep",
                          CUBBY_MAX_DEPTH);
    }
    bool is_object = cubby_value_is(container, CUBBY_OBJECT);
    CUBBY_TRY(size_check(cubby_count(container), "members", row, at));
    for (size_t i = 0; row->each && i < cubby_count(container); i++) {
        const char *key = is_object ? cubby_key_at(container, i).data : NULL;
        CUBBY_TRY(value_check(cubby_at(container, i), row->each, place_inside(at, key, i)));
    }
    return is_object && row->fields ? members_check(container, row->fields, at) : 0;
}

static int value_check(const cubby_value *value, const field *row, place at) {
    if (!value) {
        return row->kind & FIELD_REQUIRED ? refuse(&at, "is required") : 0;
    }
    at.rules |= row->kind & KEY_RULES;
    cubby_type type = cubby_value_type(value);
    if (!(row->kind & 1U << type)) {
        return row->wanted ? refuse(&at, "must be %s", row->wanted) : refuse_type(&at, row, type);
    }
    if (type == CUBBY_NULL) {
        return 0;
    }
    if (row->test && !row->test(value)) {
        return refuse(&at, "must be %s", row->wanted);
    }
    if (type == CUBBY_STRING) {
        CUBBY_TRY(string_check(cubby_as_text(value), row, &at));
    } else if (type == CUBBY_ARRAY || type == CUBBY_OBJECT) {
        CUBBY_TRY(container_check(value, row, &at));
    } else if ((FIELD_NUMBER & 1U << type) && (row->kind & FIELD_ANY) != FIELD_ANY) {
        CUBBY_TRY(range_check(value, row, &at));
    }
    cubby_error cause;
    return row->check && row->check(value, &cause) < 0 ? pass_on(&at, &cause) : 0;
}

int field_check(const cubby_value *value, const field *row, cubby_error *error) {
    return value_check(value, row, (place){.key = row->name, .error = error});
}

int fields_check(const cubby_value *object, const field *fields, unsigned rules,
                 cubby_error *error) {
    place whole = {.rules = rules, .error = error};
    if (is_absent(object, rules)) {
        return members_check(NULL, fields, &whole);
    }
    return value_check(object, &(field){.kind = FIELD_OBJECT, .fields = fields}, whole);
}

int fields_check_format(const cubby_value *object, const char *key, int known, cubby_error *error) {
    long long found = cubby_get_int(object, key, 0);
    if (found > known) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it has %s %lld, and this Cubby reads %s %d; upgrade Cubby", key, found,
                          key, known);
    }
    return found == known ? 0
                          : cubby_fail(error, CUBBY_INVALID, "it must be an object with \"%s\": %d",
                                       key, known);
}

const field *fields_find(const field *fields, cubby_text name) {
    while (fields->name && !cubby_text_equals(name, fields->name)) {
        fields++;
    }
    return fields->name ? fields : NULL;
}

cubby_value *field_default_value(const field *row) {
    if (row->default_string) {
        return cubby_string(row->default_string);
    }
    if (row->default_number == 0 && !(row->kind & FIELD_DEFAULT_ZERO)) {
        return NULL;
    }
    switch (row->kind & FIELD_ANY) {
    case FIELD_BOOL:
        return cubby_bool(row->default_number);
    case FIELD_NUMBER:
        return cubby_float((double)row->default_number);
    case FIELD_ARRAY:
        return cubby_array();
    case FIELD_OBJECT:
        return cubby_object();
    default:
        return cubby_int(row->default_number);
    }
}

cubby_value *fields_with_defaults(const cubby_value *object, const field *fields) {
    cubby_value *filled = cubby_object();
    for (const field *row = fields; row->name; row++) {
        const cubby_value *given = cubby_get(object, row->name);
        cubby_value *member =
            cubby_value_is(given, CUBBY_NULL) ? field_default_value(row) : cubby_value_ref(given);
        if (member) {
            cubby_object_set_take(filled, row->name, member);
        }
    }
    return filled;
}
