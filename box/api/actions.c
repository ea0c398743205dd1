/* The table of actions, and the checks that come before each. */
#include "box/api/actions.h"

#include <string.h>

#define ON_PROCESS (ACTION_ON_BOX | ACTION_REPEATABLE)

static const api_action actions[] = {
    {"status", action_status},
    {"list", action_list},
    {"open", action_open},
    {"find", action_find},
    {"start", action_start, ACTION_ON_BOX},
    {"stop", action_stop, ACTION_ON_BOX},
    {"cpu", action_cpu, ACTION_ON_BOX},
    {"rename", action_rename, ACTION_ON_BOX},
    {"delete", action_delete, ACTION_ON_BOX},
    {"erase", action_erase},
    {"tools", action_tools},
    {"call", action_call, ACTION_ON_BOX},
    {"act", action_act, ACTION_ON_BOX | ACTION_STREAMS | ACTION_QUIET},
    {"progress", action_progress, ACTION_ON_BOX},
    {"variables", action_variables, ACTION_ON_BOX},
    {"import", action_import, ACTION_ON_BOX},
    {"export", action_export, ACTION_ON_BOX | ACTION_STREAMS},
    {"remove_exported", action_remove_exported, ACTION_ON_BOX},
    {"stat", action_stat, ACTION_ON_BOX},
    {"list_files", action_list_files, ACTION_ON_BOX},
    {"make_folder", action_make_folder, ACTION_ON_BOX},
    {"download", action_download, ACTION_ON_BOX | ACTION_STREAMS},
    {"upload", action_upload, ACTION_ON_BOX},
    {"pack", action_pack, ACTION_ON_BOX | ACTION_STREAMS},
    {"zip_piece", action_zip_piece, ACTION_ON_BOX},
    {"unpack", action_unpack, ACTION_ON_BOX | ACTION_STREAMS},
    {"process_start", action_process_start, ON_PROCESS},
    {"process_read", action_process_read, ON_PROCESS},
    {"process_write", action_process_write, ON_PROCESS},
    {"process_resize", action_process_resize, ON_PROCESS},
    {"process_signal", action_process_signal, ON_PROCESS},
    {"process_kill", action_process_kill, ON_PROCESS},
    {"process_wait", action_process_wait, ON_PROCESS},
    {"process_forget", action_process_forget, ON_PROCESS},
};

int api_action_find(const char *name, const api_action **action, cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(actions); i++) {
        if (strcmp(actions[i].name, name) == 0) {
            *action = &actions[i];
            return 0;
        }
    }
    cubby_fail(error, CUBBY_NOT_FOUND, "cubby " CUBBY_VERSION " has no action \"%s\"", name);
    return CUBBY_NOT_FOUND;
}

int api_need_string(const api_request *request, const char *key, const char **string,
                    cubby_error *error) {
    *string = cubby_get_string(request->data, key, "");
    return **string ? 0
                    : cubby_fail(error, CUBBY_INVALID, "\"%s\" must be a non-empty string", key);
}

int api_read_number(const api_request *request, const char *key, int64_t most, int64_t *number,
                    cubby_error *error) {
    const cubby_value *value = cubby_get(request->data, key);
    if (cubby_value_type(value) == CUBBY_NULL) {
        return 0;
    }
    *number = cubby_as_int(value, -1);
    if (*number < 0 || *number > most) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" must be an integer from 0 to %lld", key,
                          (long long)most);
    }
    return 0;
}

cubby_value *api_bound_spec(const api_caller *caller, const cubby_value *spec) {
    cubby_value *bound = cubby_value_copy(spec);
    const cubby_value *asked = cubby_get(spec, "network");
    if (caller->terms.only_door && !proxy_policy_is_off(asked)) {
        cubby_value *ceiling = cubby_value_copy(caller->terms.network_ceiling);
        cubby_object_remove(ceiling, "rules");
        cubby_value *policy = cubby_value_copy(asked);
        cubby_object_set_take(policy, "ceiling", ceiling);
        cubby_object_set_take(bound, "network", policy);
    }
    return bound;
}

/* The operator may have opened the box, or narrowed the ceiling since it was opened. */
static int keep_within_ceiling(const api_caller *caller, box *box, const cubby_value *description,
                               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *has =
        CUBBY_OBJECT_OF({"network", cubby_value_ref(cubby_get_path(description, "spec.network"))});
    CUBBY_AUTO_VALUE cubby_value *bound = api_bound_spec(caller, has);
    return cubby_value_equals(has, bound) ? 0 : box_update(box, bound, error);
}

/* To a limited token, another door's box looks like no box. */
static int open_own_box(const api_request *request, box **opened, cubby_error *error) {
    const api_caller *caller = request->caller;
    const char *id = NULL;
    CUBBY_TRY(api_need_string(request, "box", &id, error));
    int result = box_open_id(caller->service->engine, id, opened, error);
    if (result == 0 && caller->terms.only_door) {
        CUBBY_AUTO_VALUE cubby_value *description = box_describe(*opened);
        bool own = cubby_text_equals(cubby_get_text(description, "door"), caller->terms.only_door);
        result = own ? keep_within_ceiling(caller, *opened, description, error) : CUBBY_NOT_FOUND;
    }
    return result == CUBBY_NOT_FOUND ? cubby_fail(error, result, "there is no box %s", id) : result;
}

int api_run(const api_action *action, api_request request, cubby_value **reply,
            cubby_error *error) {
    AUTO_BOX box *box = NULL;
    if (action->traits & ACTION_ON_BOX) {
        CUBBY_TRY(open_own_box(&request, &box, error));
    }
    request.box = box;
    CUBBY_AUTO_VALUE cubby_value *made = NULL;
    CUBBY_TRY(action->run(&request, &made, error));
    *reply = made ? CUBBY_MOVE(made) : cubby_object();
    return 0;
}
