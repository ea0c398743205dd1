/* Checks a manifest, and writes it as LangBot wants it. */
#include "sdk/runner/manifest.h"

#include <cubby/encoding.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MAX_NAME_BYTES 64
#define TEXTS_RULE "an object of texts by language, with \"en_US\""

/* Sets are words with a space after each. LangBot drops a runner that names anything else. */
#define TOP_KEYS "format author name version label description repository runner "
#define RUNNER_KEYS "usages events capabilities permissions config "
#define USAGES "agent event "
#define CAPABILITIES                                                                         \
    "streaming tool_calling knowledge_retrieval multimodal_input skill_authoring interrupt " \
    "steering interactions "
#define RESOURCES "models tools knowledge_bases history events storage interactions "

static const struct {
    const char *resource;
    const char *operations;
} permissions[] = {
    {"models", "invoke stream rerank count_tokens "},
    {"tools", "detail call "},
    {"knowledge_bases", "list retrieve "},
    {"history", "page search "},
    {"events", "get page "},
    {"storage", "plugin workspace "},
    {"interactions", "request "},
};

static bool word_valid(const char *word, const char *letters) {
    size_t size = word ? strlen(word) : 0;
    return size > 0 && size <= MAX_NAME_BYTES && strchr(ALPHANUMERIC, word[0]) &&
           strspn(word, letters) == size;
}

bool manifest_name_valid(const char *name) {
    return word_valid(name, ALPHANUMERIC "-_");
}

static bool set_has(const char *set, cubby_text word) {
    for (size_t size; *set; set += size + 1) {
        size = strcspn(set, " ");
        if (size == word.size && memcmp(set, word.data, size) == 0) {
            return true;
        }
    }
    return false;
}

static int require(bool holds, const char *field, const char *rule, cubby_error *error) {
    return holds ? 0 : cubby_fail(error, CUBBY_INVALID, "'%s' must be %s", field, rule);
}

/* An object's keys, or an array's strings, must all be in `set`. It may be absent. */
static int words_check(const cubby_value *container, cubby_type type, const char *field,
                       const char *set, cubby_error *error) {
    CUBBY_TRY(require(!container || cubby_value_is(container, type), field,
                      type == CUBBY_OBJECT ? "an object" : "an array", error));
    for (size_t i = 0; i < cubby_count(container); i++) {
        cubby_text word = type == CUBBY_OBJECT ? cubby_key_at(container, i)
                                               : cubby_as_text(cubby_at(container, i));
        if (!set_has(set, word)) {
            return cubby_fail(error, CUBBY_INVALID, "'%s' holds '%.64s', which is none of: %.*s",
                              field, word.data, (int)strlen(set) - 1, set);
        }
    }
    return 0;
}

static bool members_are(const cubby_value *container, cubby_type type) {
    for (size_t i = 0; i < cubby_count(container); i++) {
        if (!cubby_value_is(cubby_at(container, i), type)) {
            return false;
        }
    }
    return true;
}

static bool texts_valid(const cubby_value *texts) {
    return cubby_get(texts, "en_US") && members_are(texts, CUBBY_STRING);
}

static int setting_check(const cubby_value *setting, cubby_value *seen, cubby_error *error) {
    const char *name = cubby_get_string(setting, "name", "");
    const cubby_value *description = cubby_get(setting, "description");
    CUBBY_TRY(require(*name && !cubby_get(seen, name), "name", "a string, used once", error));
    cubby_object_set_take(seen, name, cubby_null());
    CUBBY_TRY(require(*cubby_get_string(setting, "type", ""), "type", "a string", error));
    CUBBY_TRY(require(texts_valid(cubby_get(setting, "label")), "label", TEXTS_RULE, error));
    return require(!description || texts_valid(description), "description", TEXTS_RULE, error);
}

static int config_check(const cubby_value *config, cubby_error *error) {
    CUBBY_TRY(require(!config || cubby_value_is(config, CUBBY_ARRAY), "runner.config",
                      "an array of settings", error));
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
    for (size_t i = 0; i < cubby_count(config); i++) {
        if (setting_check(cubby_at(config, i), seen, error) < 0) {
            return cubby_error_prefix(error, "runner.config[%zu]", i);
        }
    }
    return 0;
}

static int usages_check(const cubby_value *runner, cubby_error *error) {
    const cubby_value *usages = cubby_get(runner, "usages");
    const cubby_value *events = cubby_get(runner, "events");
    CUBBY_TRY(words_check(usages, CUBBY_ARRAY, "runner.usages", USAGES, error));
    CUBBY_TRY(require(cubby_count(usages) > 0, "runner.usages", "a list like [\"agent\"]", error));
    bool needs_events = events != NULL;
    for (size_t i = 0; i < cubby_count(usages); i++) {
        needs_events |= cubby_text_equals(cubby_as_text(cubby_at(usages, i)), "event");
    }
    return require(!needs_events || (cubby_value_is(events, CUBBY_ARRAY) && cubby_count(events) &&
                                     members_are(events, CUBBY_STRING)),
                   "runner.events", "a list of event patterns, like [\"*\"]", error);
}

static int runner_check(const cubby_value *runner, cubby_error *error) {
    const cubby_value *capabilities = cubby_get(runner, "capabilities");
    const cubby_value *granted = cubby_get(runner, "permissions");
    CUBBY_TRY(words_check(runner, CUBBY_OBJECT, "runner", RUNNER_KEYS, error));
    CUBBY_TRY(usages_check(runner, error));
    CUBBY_TRY(words_check(capabilities, CUBBY_OBJECT, "runner.capabilities", CAPABILITIES, error));
    CUBBY_TRY(require(members_are(capabilities, CUBBY_BOOL), "runner.capabilities",
                      "all true or false", error));
    CUBBY_TRY(words_check(granted, CUBBY_OBJECT, "runner.permissions", RESOURCES, error));
    for (size_t i = 0; i < CUBBY_COUNT(permissions); i++) {
        const char *resource = permissions[i].resource;
        if (words_check(cubby_get(granted, resource), CUBBY_ARRAY, resource,
                        permissions[i].operations, error) < 0) {
            return cubby_error_prefix(error, "runner.permissions");
        }
    }
    return config_check(cubby_get(runner, "config"), error);
}

static int manifest_check(const cubby_value *manifest, cubby_error *error) {
    int64_t format = cubby_get_int(manifest, "format", 0);
    if (format > MANIFEST_FORMAT) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it has format %lld, and this cubby reads format %d; upgrade cubby",
                          (long long)format, MANIFEST_FORMAT);
    }
    CUBBY_TRY(words_check(manifest, CUBBY_OBJECT, "the top level", TOP_KEYS, error));
    CUBBY_TRY(require(format == MANIFEST_FORMAT, "format", "1", error));
    CUBBY_TRY(require(manifest_name_valid(cubby_get_string(manifest, "author", NULL)), "author",
                      MANIFEST_NAME_RULE, error));
    CUBBY_TRY(require(manifest_name_valid(cubby_get_string(manifest, "name", NULL)), "name",
                      MANIFEST_NAME_RULE, error));
    CUBBY_TRY(require(word_valid(cubby_get_string(manifest, "version", NULL), ALPHANUMERIC ".-+"),
                      "version", "a string like \"1.2.0\"", error));
    CUBBY_TRY(require(texts_valid(cubby_get(manifest, "label")), "label", TEXTS_RULE, error));
    CUBBY_TRY(
        require(texts_valid(cubby_get(manifest, "description")), "description", TEXTS_RULE, error));
    const cubby_value *repository = cubby_get(manifest, "repository");
    CUBBY_TRY(
        require(!repository || cubby_as_string(repository, NULL), "repository", "a URL", error));
    return runner_check(cubby_get(manifest, "runner"), error);
}

int manifest_validate(const cubby_value *manifest, cubby_error *error) {
    cubby_error cause;
    if (manifest_check(manifest, &cause) < 0) {
        return cubby_fail(error, cause.code, "manifest.json: %s", cause.message);
    }
    return 0;
}

int manifest_parse(cubby_text text, cubby_value **manifest, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_error cause;
    if (cubby_json_parse(cubby_text_skip_bom(text), &parsed, &cause) < 0) {
        return cubby_fail(error, cause.code, "manifest.json: %s", cause.message);
    }
    CUBBY_TRY(manifest_validate(parsed, error));
    *manifest = CUBBY_MOVE(parsed);
    return 0;
}

/* The member of `object` called `key`, for a literal; left out if it is absent. */
static cubby_member member_of(const cubby_value *object, const char *key) {
    const cubby_value *found = cubby_get(object, key);
    return (cubby_member){key, found ? cubby_value_ref(found) : NULL};
}

static cubby_value *document_take(const char *api_version, const char *kind, cubby_value *metadata,
                                  cubby_value *spec, const char *code_path, const char *class) {
    cubby_value *python =
        CUBBY_OBJECT_OF({"path", cubby_string(code_path)}, {"attr", cubby_string(class)});
    return CUBBY_OBJECT_OF({"apiVersion", cubby_string(api_version)}, {"kind", cubby_string(kind)},
                           {"metadata", metadata}, {"spec", spec},
                           {"execution", CUBBY_OBJECT_OF({"python", python})});
}

static cubby_value *plugin_document(const cubby_value *manifest) {
    cubby_value *metadata =
        CUBBY_OBJECT_OF(member_of(manifest, "author"), member_of(manifest, "name"),
                        member_of(manifest, "repository"), member_of(manifest, "version"),
                        member_of(manifest, "description"), member_of(manifest, "label"),
                        {"icon", cubby_string(MANIFEST_ICON_PATH)});
    cubby_value *folder = CUBBY_OBJECT_OF({"path", cubby_string(MANIFEST_RUNNER_FOLDER)});
    cubby_value *runners = CUBBY_OBJECT_OF({"fromDirs", CUBBY_ARRAY_OF(folder)});
    cubby_value *spec = CUBBY_OBJECT_OF({"config", cubby_array()},
                                        {"components", CUBBY_OBJECT_OF({"Runner", runners})});
    return document_take("v1", "Plugin", metadata, spec, MANIFEST_PLUGIN_CODE_PATH,
                         MANIFEST_PLUGIN_CLASS);
}

static cubby_value *runner_document(const cubby_value *manifest) {
    cubby_value *metadata =
        CUBBY_OBJECT_OF({"name", cubby_string(MANIFEST_RUNNER_NAME)}, member_of(manifest, "label"),
                        member_of(manifest, "description"));
    cubby_value *spec = CUBBY_OBJECT_OF({"usages", cubby_array()}, {"capabilities", cubby_object()},
                                        {"permissions", cubby_object()}, {"config", cubby_array()});
    cubby_object_merge(spec, cubby_get(manifest, "runner"));
    return document_take("langbot/v1", "Runner", metadata, spec, MANIFEST_RUNNER_NAME ".py",
                         MANIFEST_RUNNER_CLASS);
}

cubby_value *manifest_to_langbot(const cubby_value *manifest) {
    return CUBBY_OBJECT_OF({"plugin", plugin_document(manifest)},
                           {"runner", runner_document(manifest)});
}
