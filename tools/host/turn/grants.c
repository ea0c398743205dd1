/* A run's settings and authority. As in LangBot, it gets what the manifest asks for and the
 * settings select, and those are found by their fields' types. */
#include "tools/host/internal.h"

#include <string.h>

#define TURN_MODEL_ID "model"

static const cubby_value *runner_part(const host_turn *turn, const char *path) {
    return cubby_get_path(cubby_get(turn->link.manifest, "runner"), path);
}

static bool list_has(const cubby_value *list, const char *word) {
    for (size_t i = 0; i < cubby_count(list); i++) {
        if (cubby_text_equals(cubby_as_text(cubby_at(list, i)), word)) {
            return true;
        }
    }
    return false;
}

static bool field_is(const cubby_value *field, const char *type) {
    return cubby_text_equals(cubby_get_text(field, "type"), type);
}

static bool field_is_model(const cubby_value *field) {
    return field_is(field, "model-fallback-selector") || field_is(field, "llm-model-selector");
}

static cubby_value *field_default(const host_turn *turn, const cubby_value *field) {
    scope_models models = scope_models_of(turn);
    const char *primary = models.count ? models.items[0].id : turn->model ? TURN_MODEL_ID : "";
    if (field_is(field, "llm-model-selector")) {
        return cubby_string(primary);
    }
    if (!field_is(field, "model-fallback-selector")) {
        return cubby_value_ref(cubby_get(field, "default"));
    }
    cubby_value *fallbacks = cubby_array();
    for (size_t i = 1; i < models.count; i++) {
        cubby_array_push_take(fallbacks, cubby_string(models.items[i].id));
    }
    return CUBBY_OBJECT_OF({"primary", cubby_string(primary)}, {"fallbacks", fallbacks},
                           {"reasoning", cubby_object()});
}

cubby_value *grants_config(const host_turn *turn) {
    cubby_value *config = cubby_object();
    const cubby_value *fields = runner_part(turn, "config");
    for (size_t i = 0; i < cubby_count(fields); i++) {
        const cubby_value *field = cubby_at(fields, i);
        cubby_object_set_text_take(config, cubby_get_text(field, "name"),
                                   field_default(turn, field));
    }
    cubby_object_merge(config, turn->config);
    for (size_t i = 0; scope_models_of(turn).are_own && i < cubby_count(fields); i++) {
        const cubby_value *field = cubby_at(fields, i);
        if (field_is_model(field)) {
            cubby_object_set_text_take(config, cubby_get_text(field, "name"),
                                       field_default(turn, field));
        }
    }
    return config;
}

/* Those of `known`, which ends with NULL, that the manifest's permissions list at `path`. */
static cubby_value *permitted(const host_turn *turn, const char *path, const char *const *known) {
    cubby_value *operations = cubby_array();
    for (; *known; known++) {
        if (list_has(runner_part(turn, path), *known)) {
            cubby_array_push_take(operations, cubby_string(*known));
        }
    }
    return operations;
}

static const host_model *find_model(const host_turn *turn, cubby_text id) {
    scope_models models = scope_models_of(turn);
    for (size_t i = 0; i < models.count; i++) {
        if (cubby_text_equals(id, models.items[i].id)) {
            return &models.items[i];
        }
    }
    return NULL;
}

struct model *grants_model(const host_turn *turn, const char *id) {
    const host_model *found = find_model(turn, cubby_text_of(id));
    return turn->model ? turn->model : found ? found->model : NULL;
}

bool grants_vision(const host_turn *turn, const cubby_value *resources) {
    cubby_text primary = cubby_get_text(cubby_at(cubby_get(resources, "models"), 0), "model_id");
    const host_model *found = find_model(turn, primary);
    return found ? found->vision : turn->model != NULL;
}

const cubby_value *grants_find(const cubby_value *list, const char *key, cubby_text id) {
    for (size_t i = 0; i < cubby_count(list); i++) {
        if (cubby_text_equals(id, cubby_get_string(cubby_at(list, i), key, ""))) {
            return cubby_at(list, i);
        }
    }
    return NULL;
}

static void grant_model(const host_turn *turn, cubby_value *models, const cubby_value *named) {
    static const char *const known[] = {"invoke", "stream", "count_tokens", NULL};
    cubby_text id = cubby_text_trim(cubby_as_text(named));
    bool exists =
        find_model(turn, id) || (turn->model && id.size > 0 && !cubby_text_equals(id, "__none__"));
    CUBBY_AUTO_VALUE cubby_value *operations = permitted(turn, "permissions.models", known);
    if (exists && cubby_count(operations) > 0 && !grants_find(models, "model_id", id)) {
        const host_model *found = find_model(turn, id);
        cubby_value *vision = found && !found->vision ? cubby_bool(false) : NULL;
        cubby_array_push_take(
            models, CUBBY_OBJECT_OF({"model_id", cubby_string_text(id)}, {"vision", vision},
                                    {"model_type", cubby_null()}, {"provider", cubby_null()},
                                    {"operations", CUBBY_MOVE(operations)}));
    }
}

static cubby_value *granted_models(const host_turn *turn, const cubby_value *config) {
    cubby_value *models = cubby_array();
    const cubby_value *fields = runner_part(turn, "config");
    for (size_t i = 0; i < cubby_count(fields); i++) {
        const cubby_value *field = cubby_at(fields, i);
        if (!field_is_model(field)) {
            continue;
        }
        const cubby_value *choice = cubby_get_text_key(config, cubby_get_text(field, "name"));
        grant_model(turn, models,
                    cubby_value_is(choice, CUBBY_OBJECT) ? cubby_get(choice, "primary") : choice);
        const cubby_value *fallbacks = cubby_get(choice, "fallbacks");
        for (size_t n = 0; n < cubby_count(fallbacks); n++) {
            grant_model(turn, models, cubby_at(fallbacks, n));
        }
    }
    return models;
}

static cubby_value *reply_tool(const cubby_value *operations) {
    cubby_value *text =
        CUBBY_OBJECT_OF({"type", cubby_string("string")}, {"minLength", cubby_int(1)},
                        {"description", cubby_string("What to say.")});
    cubby_value *schema = CUBBY_OBJECT_OF({"type", cubby_string("object")},
                                          {"properties", CUBBY_OBJECT_OF({"text", text})},
                                          {"required", CUBBY_ARRAY_OF(cubby_string("text"))},
                                          {"additionalProperties", cubby_bool(false)});
    return CUBBY_OBJECT_OF(
        {"tool_name", cubby_string("event_reply")}, {"tool_type", cubby_string("platform")},
        {"description", cubby_string("Say something in the chat that started this run. Nothing "
                                     "else that you write is shown there.")},
        {"operations", cubby_value_ref(operations)}, {"parameters", schema},
        {"source", cubby_string("platform")}, {"source_id", cubby_string("event_reply")});
}

static int grant_tools(host_turn *turn, cubby_wait wait, cubby_value *granted, cubby_value *skills,
                       cubby_error *error) {
    static const char *const known[] = {"detail", "call", NULL};
    CUBBY_AUTO_VALUE cubby_value *operations = permitted(turn, "permissions.tools", known);
    if (cubby_count(operations) == 0) {
        return 0;
    }
    const cubby_value *tools = NULL;
    CUBBY_TRY(host_box_tools(turn->host, wait, &tools, error));
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        if (cubby_get_bool(tool, "for_programs", false) ||
            !scope_allows_tool(turn, cubby_get_string(tool, "name", ""), SCOPE_BOX_TOOLS)) {
            continue;
        }
        cubby_array_push_take(
            granted,
            CUBBY_OBJECT_OF({"tool_name", cubby_value_ref(cubby_get(tool, "name"))},
                            {"tool_type", cubby_string("builtin")},
                            {"description", cubby_value_ref(cubby_get(tool, "description"))},
                            {"operations", cubby_value_ref(operations)},
                            {"parameters", cubby_value_ref(cubby_get(tool, "parameters"))}));
    }
    cubby_value *chat_file = scope_allows_tool(turn, CHAT_FILE_TOOL, SCOPE_BOX_TOOLS)
                                 ? chat_file_tool(turn, operations)
                                 : NULL;
    if (chat_file) {
        cubby_array_push_take(granted, chat_file);
    }
    if (turn->kind == HOST_AGENT_RUN) {
        cubby_array_push_take(granted, reply_tool(operations));
    }
    extensions_offer(turn, operations, granted, skills, wait);
    return 0;
}

cubby_value *grants_platform(void) {
    return CUBBY_OBJECT_OF({"adapter", cubby_string("CubbyChat")},
                           {"supported_apis", CUBBY_ARRAY_OF(cubby_string("send_message"))});
}

int grants_resources(host_turn *turn, const cubby_value *config, cubby_wait wait,
                     cubby_value **resources, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *tools = cubby_array(), *skills = cubby_array();
    CUBBY_TRY(grant_tools(turn, wait, tools, skills, error));
    cubby_value *platform = grants_platform();
    bool replies = grants_find(tools, "tool_name", cubby_text_of("event_reply")) != NULL;
    cubby_object_set_take(platform, "authorized_tools",
                          replies ? CUBBY_ARRAY_OF(cubby_string("event_reply")) : cubby_array());
    cubby_object_set_take(platform, "unavailable_tools", cubby_array());
    *resources =
        CUBBY_OBJECT_OF({"models", granted_models(turn, config)}, {"tools", CUBBY_MOVE(tools)},
                        {"knowledge_bases", cubby_array()}, {"skills", CUBBY_MOVE(skills)},
                        {"storage", CUBBY_OBJECT_OF({"plugin_storage", cubby_bool(false)},
                                                    {"workspace_storage", cubby_bool(false)})},
                        {"platform_capabilities", platform});
    return 0;
}

cubby_value *grants_apis(const host_turn *turn) {
    static const char *const absent[] = {
        "reply_stream", "history_search",  "event_get",  "event_page",        "storage",
        "run_list",     "run_events_page", "run_cancel", "run_append_result", "run_finalize"};
    bool steering = cubby_as_bool(runner_part(turn, "capabilities.steering"), false);
    bool history = list_has(runner_part(turn, "permissions.history"), "page");
    cubby_value *apis =
        CUBBY_OBJECT_OF({"box", cubby_bool(true)}, {"prompt_get", cubby_bool(true)},
                        {"history_page", cubby_bool(history)}, {"state", cubby_bool(true)},
                        {"steering_pull", cubby_bool(steering)}, {"run_get", cubby_bool(true)});
    for (size_t i = 0; i < CUBBY_COUNT(absent); i++) {
        cubby_object_set_take(apis, absent[i], cubby_bool(false));
    }
    return apis;
}

static cubby_value *operator_prompt(const host_turn *turn) {
    const cubby_value *fields = runner_part(turn, "config");
    for (size_t i = 0; i < cubby_count(fields); i++) {
        const cubby_value *field = cubby_at(fields, i);
        if (field_is(field, "prompt-editor")) {
            const cubby_value *prompt = cubby_get_text_key(cubby_get(turn->context, "config"),
                                                           cubby_get_text(field, "name"));
            prompt = cubby_value_is(prompt, CUBBY_ARRAY) ? prompt : cubby_get(field, "default");
            return cubby_value_is(prompt, CUBBY_ARRAY) ? cubby_value_ref(prompt) : cubby_array();
        }
    }
    return cubby_array();
}

cubby_value *grants_prompt(const host_turn *turn) {
    CUBBY_AUTO_VALUE cubby_value *own = operator_prompt(turn);
    cubby_value *prompt = cubby_value_copy(own);
    for (size_t i = 0; i < cubby_count(turn->notes); i++) {
        cubby_array_push_take(
            prompt, CUBBY_OBJECT_OF({"role", cubby_string("system")},
                                    {"content", cubby_value_ref(cubby_at(turn->notes, i))}));
    }
    return prompt;
}

int grants_check(const host_turn *turn, const char *kind, const char *id, const char *operation,
                 const cubby_value **resource, cubby_error *error) {
    static const struct {
        const char *kind, *list, *key;
    } kinds[] = {{"model", "resources.models", "model_id"},
                 {"tool", "resources.tools", "tool_name"},
                 {"knowledge_base", "resources.knowledge_bases", "kb_id"}};
    const cubby_value *found = NULL;
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        if (strcmp(kind, kinds[i].kind) == 0) {
            found = grants_find(cubby_get_path(turn->context, kinds[i].list), kinds[i].key,
                                cubby_text_of(id));
        }
    }
    const cubby_value *operations = cubby_get(found, "operations");
    if (!found || (cubby_count(operations) > 0 && !list_has(operations, operation))) {
        return cubby_fail(error, CUBBY_DENIED,
                          "%s %s is not authorized for operation %s for this agent run", kind, id,
                          operation);
    }
    if (resource) {
        *resource = found;
    }
    return 0;
}
