/* Each model becomes a plan: {name, url, site, api, key-env?, reasoning?, field?}. Keys are given
 * out when all plans are known, so that each goes to one server. */
#include "tools/cli/flags/model.h"

#include "tools/cli/flags/variable.h"
#include "tools/model/address.h"

#include <cubby/encoding.h>
#include <string.h>

#define AT(member) offsetof(model_options, member)
#define LEVELS "disabled, enabled, minimal, low, medium, high, xhigh or max"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

const flag model_flags[] = {
    {"model-url", FLAG_STRING, AT(url), "URL", "Its base, such as http://127.0.0.1:11434/v1"},
    {"model-api", FLAG_STRING, AT(api), "API", DIALECT_NAMES "; else the one that suits the URL"},
    {"model-key-env", FLAG_STRING, AT(key_variable), "VARIABLE",
     "Holds the key; else OPENAI_API_KEY, or ANTHROPIC_API_KEY for messages"},
    {"reasoning", FLAG_STRING, AT(reasoning), "LEVEL", LEVELS},
    {"model-field", FLAG_LIST, AT(fields), "KEY=VALUE",
     "Goes into each request, such as temperature=0"},
    {NULL},
};

void model_list_clear(model_list *list) {
    while (list->count > 0) {
        model_close(list->items[--list->count].model);
    }
    cubby_value_clear(&list->ids);
}

int model_list_add(model_list *list, const model_server *server, cubby_error *error) {
    if (list->count == MODEL_LIST_MAX) {
        return cubby_fail(error, CUBBY_INVALID, "give %d models at most", MODEL_LIST_MAX);
    }
    const char *name = server->name;
    bool taken = false;
    for (size_t i = 0; i < list->count; i++) {
        taken |= strcmp(list->items[i].id, name) == 0;
    }
    host_model *next = &list->items[list->count];
    CUBBY_TRY(model_open_server(server, &next->model, error));
    list->ids = list->ids ?: cubby_array();
    cubby_array_push_take(list->ids, taken ? cubby_string_printf("%s#%zu", name, list->count + 1)
                                           : cubby_string(name));
    next->id = cubby_as_text(cubby_at(list->ids, list->count++)).data;
    return 0;
}

static int set_field(cubby_value *plan, const char *pair, cubby_error *error) {
    size_t size = strcspn(pair, "=");
    cubby_text name = cubby_text_trim((cubby_text){pair, size});
    if (!pair[size] || name.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "a field for the model is KEY=VALUE, not \"%.60s\"",
                          pair);
    }
    if (request_field_is_fixed(name)) {
        return cubby_fail(error, CUBBY_INVALID, "Cubby sets the field \"%.*s\" itself",
                          (int)name.size, name.data);
    }
    cubby_text text = cubby_text_trim(cubby_text_of(pair + size + 1));
    cubby_value *value = NULL;
    if (cubby_json_parse(text, &value, error) < 0 && text.size > 0 && strchr("[{", *text.data)) {
        return cubby_error_prefix(error, "the field \"%.*s\"", (int)name.size, name.data);
    }
    const cubby_value *before = cubby_get(plan, "field");
    cubby_value *fields = before ? cubby_value_copy(before) : cubby_object();
    cubby_object_set_text_take(fields, name, value ? value : cubby_string_text(text));
    cubby_object_set_take(plan, "field", fields);
    return 0;
}

int model_level_parse(const char **level, cubby_error *error) {
    static const char *const levels[] = {"disabled", "enabled", "minimal", "low",
                                         "medium",   "high",    "xhigh",   "max"};
    for (size_t i = 0; i < CUBBY_COUNT(levels); i++) {
        if (strcasecmp(*level, levels[i]) == 0 || (i == 0 && strcasecmp(*level, "none") == 0)) {
            *level = levels[i];
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "the reasoning level is " LEVELS ", not \"%.40s\"",
                      *level);
}

/* No error shows a value that could be a key or a URL with one. */
static int set_option(cubby_value *plan, cubby_text name, const char *value, cubby_error *error) {
    if (!value) {
        return 0;
    }
    if (cubby_text_equals(name, "field")) {
        return set_field(plan, value, error);
    }
    if (cubby_text_equals(name, "reasoning")) {
        CUBBY_TRY(model_level_parse(&value, error));
    } else if (cubby_text_equals(name, "key-env")) {
        if (value[strspn(value, NAME_LETTERS)] || !getenv(value)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "--model-key-env and key-env= take the name of a variable that is "
                              "set, such as OPENROUTER_API_KEY, and not the key");
        }
    } else if (!cubby_text_equals(name, "url") && !cubby_text_equals(name, "api")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "after a model's name come url=, api=, key-env=, reasoning= or field=");
    }
    cubby_object_set_text_take(plan, name, cubby_string(value));
    return 0;
}

/* Takes the text before the next comma that is not within JSON. */
static cubby_value *next_piece(const char **rest) {
    const char *start = *rest, *end = start;
    for (int depth = 0; *end && (*end != ',' || depth > 0); end++) {
        depth += (strchr("[{", *end) != NULL) - (strchr("]}", *end) != NULL);
    }
    *rest = end + (*end == ',');
    return cubby_string_text(cubby_text_trim((cubby_text){start, (size_t)(end - start)}));
}

static int read_choice(const char *choice, cubby_value *plan, cubby_error *error) {
    /* A name may hold a comma too, as the path of a model's file does. */
    const char *option = strchr(choice, '=');
    const char *end = option ? memrchr(choice, ',', (size_t)(option - choice)) : NULL;
    end = end ? end : choice + strlen(choice);
    cubby_text name = cubby_text_trim((cubby_text){choice, (size_t)(end - choice)});
    cubby_object_set_take(plan, "name", cubby_string_text(name));
    choice = end + (*end == ',');
    if (name.size == 0 || cubby_text_starts_with(name, "url=")) {
        return cubby_fail(error, CUBBY_INVALID, "a model starts with its name");
    }
    while (*choice) {
        CUBBY_AUTO_VALUE cubby_value *piece = next_piece(&choice);
        const char *pair = cubby_as_string(piece, "");
        size_t size = strcspn(pair, "=");
        CUBBY_TRY(
            set_option(plan, (cubby_text){pair, size}, pair + size + (pair[size] != '\0'), error));
    }
    return 0;
}

static void inherit(cubby_value *plan, const cubby_value *from, const char *key) {
    if (!cubby_get(plan, key) && cubby_get(from, key)) {
        cubby_object_set_take(plan, key, cubby_value_ref(cubby_get(from, key)));
    }
}

/* A model with a URL of its own takes nothing from the flags. */
static int complete_plan(cubby_value *plan, const cubby_value *flags, cubby_error *error) {
    if (!cubby_get(plan, "url")) {
        cubby_value *fields = cubby_object();
        cubby_object_merge(fields, cubby_get(flags, "field"));
        cubby_object_merge(fields, cubby_get(plan, "field"));
        cubby_object_set_take(plan, "field", fields);
        for (size_t i = 0; i < cubby_count(flags); i++) {
            inherit(plan, flags, cubby_key_at(flags, i).data);
        }
    }
    AUTO_ADDRESS address where = {0};
    CUBBY_TRY(address_parse(cubby_get_string(plan, "url", ""), cubby_get_string(plan, "api", NULL),
                            &where, error));
    const dialect *keyed_as = where.provider ? where.provider : where.dialect;
    bool is_provider = where.provider != NULL;
    /* A key of Anthropic's is known by its start, in whichever variable it is. */
    if (is_provider && !getenv(dialect_messages.key_variable) &&
        cubby_text_starts_with(cubby_text_of(getenv(dialect_chat.key_variable)), "sk-ant-")) {
        keyed_as = &dialect_chat;
        is_provider = where.provider == &dialect_messages;
    }
    cubby_object_set_take(plan, "site", cubby_value_ref(where.site));
    cubby_object_set_take(plan, "usual-key", cubby_string(keyed_as->key_variable));
    cubby_object_set_take(plan, "is-provider", cubby_bool(is_provider));
    return 0;
}

static bool agree(const cubby_value *plan, const cubby_value *other, const char *key) {
    return cubby_value_equals(cubby_get(plan, key), cubby_get(other, key));
}

/* A variable that nobody named for this server goes to its own provider, if that is among the
 * servers and has no other. Otherwise it goes to the first server. */
static const char *key_variable(const cubby_value *plans, const cubby_value *plan) {
    const cubby_value *usual = cubby_get(plan, "usual-key"), *owner = cubby_at(plans, 0);
    if (cubby_get(plan, "key-env")) {
        return cubby_get_string(plan, "key-env", NULL);
    }
    for (size_t i = 0; i < cubby_count(plans); i++) {
        const cubby_value *other = cubby_at(plans, i), *named = cubby_get(other, "key-env");
        if (named && agree(plan, other, "site")) {
            return cubby_as_string(named, NULL);
        }
        if (named
                ? cubby_value_equals(named, usual)
                : cubby_get_bool(other, "is-provider", false) && agree(plan, other, "usual-key")) {
            owner = other;
        }
    }
    return agree(plan, owner, "site") ? cubby_as_string(usual, NULL) : NULL;
}

static int open_plan(const cubby_value *plans, const cubby_value *plan, model_list *list,
                     cubby_error *error) {
    const char *variable = key_variable(plans, plan), *name = cubby_get_string(plan, "name", "");
    model_server server = {.url = cubby_get_string(plan, "url", ""),
                           .name = name,
                           .key = variable ? getenv(variable) : NULL,
                           .key_variable = variable,
                           .api = cubby_get_string(plan, "api", NULL),
                           .reasoning = cubby_get_string(plan, "reasoning", NULL),
                           .fields = cubby_get(plan, "field")};
    return model_list_add(list, &server, error);
}

static int make_plans(const model_options *options, const cubby_value *choices, cubby_value *plans,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *flags = cubby_object();
    CUBBY_TRY(set_option(flags, cubby_text_of("url"), options->url, error));
    CUBBY_TRY(set_option(flags, cubby_text_of("api"), options->api, error));
    CUBBY_TRY(set_option(flags, cubby_text_of("key-env"), options->key_variable, error));
    CUBBY_TRY(set_option(flags, cubby_text_of("reasoning"), options->reasoning, error));
    for (size_t i = 0; i < cubby_count(options->fields); i++) {
        CUBBY_TRY(set_field(flags, cubby_as_string(cubby_at(options->fields, i), ""), error));
    }
    if (cubby_count(choices) == 0 && cubby_count(flags) > 0) {
        return cubby_fail(error, CUBBY_INVALID, "the flags for a model's server need --model");
    }
    if (cubby_count(choices) > MODEL_LIST_MAX) {
        return cubby_fail(error, CUBBY_INVALID, "give %d models at most", MODEL_LIST_MAX);
    }
    for (size_t i = 0; i < cubby_count(choices); i++) {
        CUBBY_AUTO_VALUE cubby_value *plan = cubby_object();
        CUBBY_TRY(read_choice(cubby_as_string(cubby_at(choices, i), ""), plan, error));
        CUBBY_TRY(complete_plan(plan, flags, error));
        cubby_array_push_take(plans, CUBBY_MOVE(plan));
    }
    return 0;
}

int model_flags_open(const model_options *options, const cubby_value *choices, model_list *list,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *plans = cubby_array();
    int code = make_plans(options, choices, plans, error);
    for (size_t i = 0; code == 0 && i < cubby_count(plans); i++) {
        code = open_plan(plans, cubby_at(plans, i), list, error);
    }
    for (size_t i = 0; i < cubby_count(plans); i++) {
        variable_forget(cubby_get_string(cubby_at(plans, i), "key-env", NULL));
    }
    for (size_t i = 0; i < DIALECT_COUNT; i++) {
        variable_forget(dialects[i]->key_variable);
    }
    return code;
}
