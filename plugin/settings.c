/* Reads the operator's settings. Every default comes from the manifest. */
#include "plugin/settings.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define MIN_COMMAND_LIMIT_S 3600
#define MAX_COMMAND_LIMIT_S 86400

/* Larger numbers mean the same, and products of these cannot overflow. */
#define MAX_NUMBER 1000000000

struct source {
    const cubby_value *items, *config;
};

static const cubby_value *default_of(struct source source, const char *key) {
    for (size_t i = 0; i < cubby_count(source.items); i++) {
        const cubby_value *item = cubby_at(source.items, i);
        if (cubby_text_equals(cubby_get_text(item, "name"), key)) {
            return cubby_get(item, "default");
        }
    }
    return NULL;
}

static const cubby_value *read_any(struct source source, const char *key) {
    const cubby_value *given = cubby_get(source.config, key);
    return given ? given : default_of(source, key);
}

static const cubby_value *read_typed(struct source source, const char *key) {
    const cubby_value *given = cubby_get(source.config, key);
    const cubby_value *fallback = default_of(source, key);
    return cubby_value_is(given, cubby_value_type(fallback)) ? given : fallback;
}

static bool read_bool(struct source source, const char *key) {
    return cubby_as_bool(read_typed(source, key), false);
}

static int64_t read_number(struct source source, const char *key, int64_t minimum) {
    int64_t number = cubby_as_int(read_typed(source, key), minimum);
    if (number < minimum) {
        return cubby_as_int(default_of(source, key), minimum);
    }
    return number < MAX_NUMBER ? number : MAX_NUMBER;
}

struct settings settings_read(const cubby_value *manifest, const cubby_value *context) {
    struct source source = {cubby_get_path(manifest, "runner.config"),
                            cubby_get(context, "config")};
    bool untimed = cubby_value_type(read_any(source, "timeout")) == CUBBY_NULL;
    return (struct settings){
        .model = read_any(source, "model"),
        .prompt = read_typed(source, "prompt"),
        .knowledge_bases = read_typed(source, "knowledge-bases"),
        /* A default for any of these would quietly change who reaches whose files. */
        .key_template = read_any(source, "box-session-id-template"),
        .allowed_senders = read_any(source, "box-allowed-senders"),
        .skill_publishers = read_any(source, "skill-publishers"),
        .rerank_model = read_typed(source, "rerank-model"),
        .time_zone = read_typed(source, "time-zone"),
        .box_enabled = read_bool(source, "box-enabled"),
        .date_grounding = read_bool(source, "date-grounding"),
        .remove_think = read_bool(source, "remove-think"),
        .serial =
            cubby_text_equals(cubby_as_text(read_typed(source, "tool-execution-mode")), "serial"),
        .timeout_s = untimed ? 0 : read_number(source, "timeout", 0),
        .retrieval_top_k = read_number(source, "retrieval-top-k", 1),
        .rerank_top_k = read_number(source, "rerank-top-k", 1),
        .max_iterations = read_number(source, "max-tool-iterations", 1),
        .max_result_chars = read_number(source, "max-tool-result-chars", 1),
        .history_limit = read_number(source, "context-history-fetch-limit", 1),
        .window_tokens = read_number(source, "context-window-tokens", 0),
        .reserve_tokens = read_number(source, "context-reserve-tokens", 0),
        .keep_recent_tokens = read_number(source, "context-keep-recent-tokens", 0),
        .summary_tokens = read_number(source, "context-summary-tokens", 0),
    };
}

/* The position of the string `text` in a list; its length if there is none. */
static size_t position_of(const cubby_value *list, const char *text) {
    size_t i = 0;
    while (i < cubby_count(list) && !cubby_text_equals(cubby_as_text(cubby_at(list, i)), text)) {
        i++;
    }
    return i;
}

int64_t settings_command_limit_s(const struct settings *settings) {
    return MIN(MAX(settings->timeout_s, MIN_COMMAND_LIMIT_S), MAX_COMMAND_LIMIT_S);
}

bool resource_allows(const cubby_value *resource, const char *operation) {
    const cubby_value *operations = cubby_get(resource, "operations");
    size_t count = cubby_count(operations);
    return resource && (count == 0 || position_of(operations, operation) < count);
}

static const cubby_value *resource_find(const cubby_value *resources, const char *key,
                                        const cubby_value *id) {
    for (size_t i = 0; i < cubby_count(resources); i++) {
        if (cubby_value_equals(cubby_get(cubby_at(resources, i), key), id)) {
            return cubby_at(resources, i);
        }
    }
    return NULL;
}

static void add_id(cubby_value *ids, const cubby_value *given) {
    CUBBY_AUTO_VALUE cubby_value *id =
        cubby_string_text(cubby_text_trim(cubby_text_of(cubby_as_string(given, ""))));
    const char *text = cubby_as_string(id, "");
    if (*text && strcmp(text, "__none__") != 0 && position_of(ids, text) == cubby_count(ids)) {
        cubby_array_push_take(ids, CUBBY_MOVE(id));
    }
}

static void add_ids(cubby_value *ids, const cubby_value *list) {
    for (size_t i = 0; cubby_value_is(list, CUBBY_ARRAY) && i < cubby_count(list); i++) {
        add_id(ids, cubby_at(list, i));
    }
}

static const char *reasoning_level(const cubby_value *given) {
    static const char levels[][9] = {"disabled", "enabled", "minimal", "low",
                                     "medium",   "high",    "xhigh",   "max"};
    for (size_t i = 0; i < CUBBY_COUNT(levels); i++) {
        if (cubby_text_equals(cubby_as_text(given), levels[i])) {
            return levels[i];
        }
    }
    return "provider_default";
}

int settings_models(const struct settings *settings, const cubby_value *context,
                    cubby_value **models, cubby_error *error) {
    const cubby_value *reasoning = cubby_get(settings->model, "reasoning");
    if (cubby_value_type(reasoning) != CUBBY_NULL && !cubby_value_is(reasoning, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the setting model.reasoning must be an object from model ids to levels");
    }
    CUBBY_AUTO_VALUE cubby_value *ids = cubby_array();
    add_id(ids, settings->model); /* LangBot also takes a bare id here. */
    add_id(ids, cubby_get(settings->model, "primary"));
    add_ids(ids, cubby_get(settings->model, "fallbacks"));

    *models = cubby_array();
    for (size_t i = 0; i < cubby_count(ids); i++) {
        const cubby_value *id = cubby_at(ids, i);
        const cubby_value *granted =
            resource_find(cubby_get_path(context, "resources.models"), "model_id", id);
        if (granted) {
            const char *level = reasoning_level(cubby_get_text_key(reasoning, cubby_as_text(id)));
            cubby_array_push_take(
                *models,
                CUBBY_OBJECT_OF({"id", cubby_value_ref(id)}, {"reasoning", cubby_string(level)},
                                {"streams", cubby_bool(resource_allows(granted, "stream"))}));
        }
    }
    return 0;
}

cubby_value *settings_knowledge_bases(const struct settings *settings, const cubby_value *context) {
    const cubby_value *granted = cubby_get_path(context, "resources.knowledge_bases");
    cubby_value *ids = cubby_array();
    add_ids(ids, settings->knowledge_bases);
    for (size_t i = cubby_count(ids); i-- > 0;) {
        if (!resource_allows(resource_find(granted, "kb_id", cubby_at(ids, i)), "retrieve")) {
            cubby_array_remove(ids, i, 1);
        }
    }
    return ids;
}

cubby_value *settings_rerank_model(const struct settings *settings) {
    CUBBY_AUTO_VALUE cubby_value *ids = cubby_array();
    add_id(ids, settings->rerank_model);
    return cubby_value_ref(cubby_at(ids, 0));
}

int64_t settings_input_tokens(const struct settings *settings, const cubby_value *context) {
    int64_t window = settings->window_tokens;
    int64_t model =
        cubby_as_int(cubby_get_path(context, "runtime.metadata.model_context_window_tokens"), 0);
    if (model > 0 && model < window) {
        window = model;
    }
    return window - (settings->reserve_tokens < window / 4 ? settings->reserve_tokens : window / 4);
}
