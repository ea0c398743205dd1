/* A listed task can be passed to reset as it is. */
#include "box/doors/openenv/tasks.h"

#include <string.h>

#define SPLIT "train"

cubby_value *openenv_splits(void) {
    return CUBBY_ARRAY_OF(
        CUBBY_OBJECT_OF({"name", cubby_string(SPLIT)}, {"type", cubby_string(SPLIT)}));
}

static cubby_value *task_at(const environment *environment, int64_t index) {
    return CUBBY_OBJECT_OF(
        {"task_name", cubby_string_text(cubby_key_at(environment->tasks, (size_t)index))},
        {"description", cubby_value_ref(cubby_at(environment->tasks, (size_t)index))});
}

/* As in a Python slice. */
static int64_t bound(const cubby_value *body, const char *key, int64_t fallback, int64_t count) {
    int64_t index = cubby_get_int(body, key, fallback);
    index += index < 0 ? count : 0;
    return index < 0 ? 0 : index > count ? count : index;
}

int openenv_tasks(const environment *environment, const char *question, const cubby_value *body,
                  cubby_value **reply, cubby_error *error) {
    int64_t count = (int64_t)cubby_count(environment->tasks);
    int64_t index = cubby_get_int(body, "index", -1);
    if (!cubby_text_equals(cubby_get_text(body, "split"), SPLIT)) {
        return cubby_fail(error, CUBBY_INVALID, "the only split is \"" SPLIT "\"");
    }
    if (strcmp(question, "num_tasks") == 0) {
        *reply = CUBBY_OBJECT_OF({"num_tasks", cubby_int(count)});
    } else if (strcmp(question, "task") == 0) {
        if (index < 0 || index >= count) {
            return cubby_fail(error, CUBBY_INVALID, "index must be from 0 to %lld",
                              (long long)count - 1);
        }
        *reply = CUBBY_OBJECT_OF({"task", task_at(environment, index)});
    } else if (strcmp(question, "tasks") == 0 || strcmp(question, "task_range") == 0) {
        cubby_value *tasks = cubby_array();
        int64_t stop = bound(body, "stop", count, count);
        for (int64_t i = bound(body, "start", 0, count); i < stop; i++) {
            cubby_array_push_take(tasks, task_at(environment, i));
        }
        *reply = CUBBY_OBJECT_OF({"tasks", tasks}, {"env_name", cubby_string(environment->name)});
    } else {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no such route");
    }
    return 0;
}
