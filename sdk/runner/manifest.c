/* Checks a manifest, and writes it as LangBot wants it. */
#include "sdk/runner/manifest.h"

#include "sdk/core/fields.h"

#include <cubby/encoding.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MAX_NAME_BYTES 64

static bool word_valid(const char *word, const char *letters) {
    size_t size = word ? strlen(word) : 0;
    return size > 0 && size <= MAX_NAME_BYTES && strchr(ALPHANUMERIC, word[0]) &&
           strspn(word, letters) == size;
}

bool manifest_name_valid(const char *name) {
    return word_valid(name, ALPHANUMERIC "-_");
}

static bool is_name(const cubby_value *value) {
    return manifest_name_valid(cubby_as_string(value, NULL));
}

static bool is_version(const cubby_value *value) {
    return word_valid(cubby_as_string(value, NULL), ALPHANUMERIC ".-+");
}

static bool has_english(const cubby_value *texts) {
    return cubby_get(texts, "en_US") != NULL;
}

static int names_check(const cubby_value *config, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
    for (size_t i = 0; i < cubby_count(config); i++) {
        const char *name = cubby_get_string(cubby_at(config, i), "name", "");
        if (cubby_get(seen, name)) {
            return cubby_fail(error, CUBBY_INVALID, "two settings are named \"%.64s\"", name);
        }
        cubby_object_set_take(seen, name, cubby_null());
    }
    return 0;
}

#define NAME FIELD_TEXT | FIELD_REQUIRED, .test = is_name, .wanted = MANIFEST_NAME_RULE
#define WORDS(...) FIELD_ARRAY, FIELD_EACH(FIELD_STRING, FIELD_ONE_OF(__VA_ARGS__))
#define TEXTS                                   \
    FIELD_OBJECT, FIELD_EACH(FIELD_ANY_STRING), \
        .test = has_english, .wanted = "an object of texts by language, with \"en_US\""

/* LangBot drops a runner that names anything but what these tables have. */
static const field capability_fields[] = {
    {"streaming", FIELD_BOOL},
    {"tool_calling", FIELD_BOOL},
    {"knowledge_retrieval", FIELD_BOOL},
    {"multimodal_input", FIELD_BOOL},
    {"skill_authoring", FIELD_BOOL},
    {"interrupt", FIELD_BOOL},
    {"steering", FIELD_BOOL},
    {"interactions", FIELD_BOOL},
    {0},
};

static const field permission_fields[] = {
    {"models", WORDS("invoke", "stream", "rerank", "count_tokens")},
    {"tools", WORDS("detail", "call")},
    {"knowledge_bases", WORDS("list", "retrieve")},
    {"history", WORDS("page", "search")},
    {"events", WORDS("get", "page")},
    {"storage", WORDS("plugin", "workspace")},
    {"interactions", WORDS("request")},
    {0},
};

static const field setting_fields[] = {
    {"name", FIELD_TEXT | FIELD_REQUIRED},
    {"type", FIELD_TEXT | FIELD_REQUIRED},
    {"label", FIELD_REQUIRED | TEXTS},
    {"description", TEXTS},
    {0},
};

static const field runner_fields[] = {
    {"usages", FIELD_REQUIRED | FIELD_NOT_EMPTY | WORDS("agent", "event")},
    {"events", FIELD_ARRAY | FIELD_NOT_EMPTY, FIELD_EACH(FIELD_ANY_STRING)},
    {"capabilities", FIELD_OBJECT, .fields = capability_fields},
    {"permissions", FIELD_OBJECT, .fields = permission_fields},
    {"config", FIELD_ARRAY, FIELD_EACH(FIELD_OBJECT | FIELDS_OPEN, .fields = setting_fields),
     .check = names_check},
    {0},
};

static const field manifest_fields[] = {
    {"format", FIELD_INT},
    {"author", NAME},
    {"name", NAME},
    {"version", FIELD_TEXT | FIELD_REQUIRED, .test = is_version,
     .wanted = "a string like \"1.2.0\""},
    {"label", FIELD_REQUIRED | TEXTS},
    {"description", FIELD_REQUIRED | TEXTS},
    {"repository", FIELD_STRING, .wanted = "a URL"},
    {"runner", FIELD_OBJECT | FIELD_REQUIRED, .fields = runner_fields},
    {0},
};

static int manifest_check(const cubby_value *manifest, cubby_error *error) {
    CUBBY_TRY(fields_check_format(manifest, "format", MANIFEST_FORMAT, error));
    CUBBY_TRY(fields_check(manifest, manifest_fields, 0, error));
    const cubby_value *usages = cubby_get_path(manifest, "runner.usages");
    for (size_t i = 0; !cubby_get_path(manifest, "runner.events") && i < cubby_count(usages); i++) {
        if (cubby_text_equals(cubby_as_text(cubby_at(usages, i)), "event")) {
            return cubby_fail(error, CUBBY_INVALID,
                              "\"runner.events\" must be a list of event patterns, like [\"*\"]");
        }
    }
    return 0;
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
