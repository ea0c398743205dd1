/* The `env` of a box's spec, and beside it the set that the box was last opened with. */
#include "box/toolset/workbench/variables.h"

#include <strings.h>

#define OPENING_KEY "had_variables"

/* A spec's `env` is replaced whole, so two changes at once would lose one. */
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

cubby_value *variables_difference(const cubby_value *before, const cubby_value *after) {
    cubby_value *changes = cubby_object();
    for (size_t i = 0; i < cubby_count(before); i++) {
        if (!cubby_get_text_key(after, cubby_key_at(before, i))) {
            cubby_object_set_text_take(changes, cubby_key_at(before, i), cubby_null());
        }
    }
    for (size_t i = 0; i < cubby_count(after); i++) {
        cubby_text name = cubby_key_at(after, i);
        if (!cubby_value_equals(cubby_at(after, i), cubby_get_text_key(before, name))) {
            cubby_object_set_text_take(changes, name, cubby_value_ref(cubby_at(after, i)));
        }
    }
    return changes;
}

static cubby_value *spec_after(const cubby_value *before, const cubby_value *changes,
                               const cubby_value *opening) {
    cubby_value *all = cubby_object();
    cubby_object_merge(all, before);
    for (size_t i = 0; i < cubby_count(changes); i++) {
        if (cubby_value_is(cubby_at(changes, i), CUBBY_NULL)) {
            cubby_object_remove(all, cubby_key_at(changes, i).data);
        } else {
            cubby_object_set_text_take(all, cubby_key_at(changes, i),
                                       cubby_value_ref(cubby_at(changes, i)));
        }
    }
    return CUBBY_OBJECT_OF({"env", all}, {OPENING_KEY, opening ? cubby_value_ref(opening) : NULL});
}

cubby_value *variables_first_spec(const cubby_value *spec, const cubby_value *opening) {
    if (!cubby_value_is(opening, CUBBY_OBJECT) || cubby_count(opening) == 0 ||
        cubby_get(spec, "env")) {
        return cubby_value_ref(spec);
    }
    cubby_value *first = spec_after(NULL, opening, opening);
    cubby_object_merge(first, spec);
    return first;
}

static int apply(box *box, const cubby_value *changes, const cubby_value *opening,
                 cubby_error *error) {
    if (cubby_count(changes) == 0) {
        return 0;
    }
    CUBBY_LOCK(&changing);
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    CUBBY_AUTO_VALUE cubby_value *spec =
        spec_after(cubby_get_path(description, "spec.env"), changes, opening);
    return box_update(box, spec, error);
}

static int check_object(const cubby_value *variables, cubby_error *error) {
    return cubby_value_is(variables, CUBBY_OBJECT)
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "variables must be an object of names and text");
}

int variables_change(box *box, const cubby_value *changes, cubby_error *error) {
    CUBBY_TRY(check_object(changes, error));
    return apply(box, changes, NULL, error);
}

int variables_open(box *box, const cubby_value *opening, cubby_error *error) {
    CUBBY_TRY(check_object(opening, error));
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    CUBBY_AUTO_VALUE cubby_value *changes =
        variables_difference(cubby_get_path(description, "spec." OPENING_KEY), opening);
    return apply(box, changes, opening, error);
}

cubby_value *variables_names(box *box) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    const cubby_value *all = cubby_get_path(description, "spec.env");
    cubby_value *names = cubby_array();
    for (size_t i = 0; i < cubby_count(all); i++) {
        cubby_array_push_take(names, cubby_string_text(cubby_key_at(all, i)));
    }
    return names;
}

bool variables_want_lint(box *box) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    const cubby_value *setting = cubby_get_path(description, "spec.env." VARIABLES_AUTO_LINT);
    return strcasecmp(cubby_as_string(setting, ""), "true") == 0;
}
