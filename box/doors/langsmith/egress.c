/* From proxy_config to a policy of the proxy's. */
#include "box/doors/langsmith/egress.h"

#include "box/doors/langsmith/fields.h"
#include "box/proxy/proxy.h"

#include <string.h>

#define SECRET_PREFIX "CUBBY_WORKSPACE_SECRET_"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define MAX_VALUE_BYTES 16384
#define MAX_ITEMS 100 /* The proxy's own limit on rules, and on a rule's headers. */

static const field access_fields[] = {{"allow_list", FIELD_ARRAY}, {"deny_list", FIELD_ARRAY}, {0}};

static const field config_fields[] = {
    {"rules", FIELD_ARRAY, .maximum = MAX_ITEMS},
    {"access_control", FIELD_OBJECT, .fields = access_fields},
    {"no_proxy", FIELD_ARRAY},
    {"description", FIELD_STRING},
    {"callbacks", API_REFUSED},
    {0},
};

static const field header_fields[] = {
    {"name", FIELD_STRING | FIELD_REQUIRED},
    {"type", FIELD_STRING, FIELD_ONE_OF("plaintext", "opaque", "workspace_secret")},
    {"value", FIELD_STRING},
    {"is_set", FIELD_BOOL},
    {0},
};

static const field rule_fields[] = {
    {"name", FIELD_STRING},
    {"description", FIELD_STRING},
    {"type", FIELD_STRING},
    {"enabled", FIELD_BOOL},
    {"match_hosts", FIELD_ARRAY},
    {"match_paths", FIELD_ARRAY},
    {"match_headers", FIELD_ARRAY},
    {"match_scheme", FIELD_STRING},
    {"headers", FIELD_ARRAY, .maximum = MAX_ITEMS,
     FIELD_EACH(FIELD_OBJECT, .fields = header_fields)},
    {"env_vars", API_TEXTS},
    {"match_port", API_REFUSED},
    {"aws", API_REFUSED},
    {"gcp", API_REFUSED},
    {"azure", API_REFUSED},
    {"relay_id", API_REFUSED},
    {"rewrite", API_REFUSED},
    {0},
};

static cubby_text secret_text(const char *written) {
    return cubby_text_trim(cubby_text_skip_bom(cubby_text_of(written)));
}

void egress_secrets_check(cubby_value *problems) {
    for (char **entry = environ; *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || !cubby_text_starts_with(cubby_text_of(*entry), SECRET_PREFIX)) {
            continue;
        }
        cubby_text secret = secret_text(equals + 1);
        bool fit = secret.size > 0 && secret.size <= MAX_VALUE_BYTES;
        for (size_t i = 0; fit && i < secret.size; i++) {
            fit = (unsigned char)secret.data[i] >= ' ';
        }
        if (!fit) {
            cubby_array_push_take(
                problems, cubby_string_printf("%.*s must be one line of 1 to %d bytes",
                                              (int)(equals - *entry), *entry, MAX_VALUE_BYTES));
        }
    }
}

/* Appends `text` with each {NAME} replaced by the operator's secret of that name. */
static int secrets_resolve(const char *text, cubby_buffer *out, cubby_error *error) {
    bool has_reference = false;
    while (*text) {
        size_t size = *text == '{' ? strspn(text + 1, NAME_LETTERS) : 0;
        if (size == 0 || text[size + 1] != '}') {
            cubby_buffer_append(out, text++, 1);
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *variable =
            cubby_string_printf(SECRET_PREFIX "%.*s", (int)size, text + 1);
        const char *secret = getenv(cubby_as_text(variable).data);
        if (!secret) {
            return cubby_fail(error, CUBBY_INVALID,
                              "there is no such workspace secret; the operator sets it as %.200s",
                              cubby_as_text(variable).data);
        }
        cubby_buffer_append_text(out, secret_text(secret));
        has_reference = true;
        text += size + 2;
    }
    if (!has_reference) {
        return cubby_fail(error, CUBBY_INVALID, "a workspace_secret's value must hold a {NAME}");
    }
    return cubby_buffer_check(out, "a header's value", error);
}

static bool type_is(const cubby_value *item, const char *type) {
    return cubby_text_equals(cubby_get_text(item, "type"), type);
}

/* The item of `list` that stands where `items[index]` does among those of its name. */
static const cubby_value *counterpart(const cubby_value *items, size_t index,
                                      const cubby_value *list,
                                      int (*compare)(const char *, const char *)) {
    const char *name = cubby_get_string(cubby_at(items, index), "name", "");
    size_t namesakes = 0;
    for (size_t i = 0; i < index; i++) {
        namesakes += compare(cubby_get_string(cubby_at(items, i), "name", ""), name) == 0;
    }
    for (size_t i = 0; i < cubby_count(list); i++) {
        if (compare(cubby_get_string(cubby_at(list, i), "name", ""), name) == 0 &&
            namesakes-- == 0) {
            return cubby_at(list, i);
        }
    }
    return NULL;
}

static int header_accept(const cubby_value *given, const cubby_value *earlier, cubby_value *headers,
                         cubby_error *error) {
    const char *type = cubby_get_string(given, "type", "plaintext");
    const char *value = cubby_get_string(given, "value", "");
    if (type_is(given, "workspace_secret")) {
        CUBBY_AUTO_BUFFER cubby_buffer resolved = cubby_buffer_init(MAX_VALUE_BYTES);
        CUBBY_TRY(secrets_resolve(value, &resolved, error));
    } else if (type_is(given, "opaque")) {
        value =
            !*value && type_is(earlier, "opaque") ? cubby_get_string(earlier, "value", "") : value;
        if (!*value) {
            return cubby_fail(error, CUBBY_INVALID,
                              "an opaque header needs a value, since the box has none under this "
                              "rule's name and this header's name to carry over");
        }
    }
    cubby_array_push_take(
        headers, CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(given, "name"))},
                                 {"type", cubby_string(type)}, {"value", cubby_string(value)}));
    return 0;
}

static int rule_accept(const cubby_value *given, const cubby_value *earlier, cubby_value *rules,
                       cubby_error *error) {
    const char *type = cubby_get_string(given, "type", "");
    if (*type && !cubby_text_starts_with(cubby_text_of(type), "header")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "rules of the type \"%.50s\" are not supported by Cubby, whose rules "
                          "only add headers",
                          type);
    }
    CUBBY_TRY(fields_check(given, rule_fields, API_CLOSED, error));
    const char *scheme = cubby_get_string(given, "match_scheme", "");
    if (*scheme && strcmp(scheme, "https") != 0) {
        return cubby_fail(error, CUBBY_INVALID, "match_scheme can only be https");
    }
    const cubby_value *listed = cubby_get(given, "headers");
    CUBBY_AUTO_VALUE cubby_value *headers = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        const cubby_value *old = counterpart(listed, i, cubby_get(earlier, "headers"), strcasecmp);
        CUBBY_TRY(header_accept(cubby_at(listed, i), old, headers, error));
    }
    cubby_value *rule = cubby_object();
    for (const field *each = rule_fields; each->name; each++) {
        if (each->test != api_is_unused && field_get(given, each->name)) {
            cubby_object_set_take(rule, each->name, cubby_value_ref(cubby_get(given, each->name)));
        }
    }
    cubby_object_remove(rule, "match_scheme"); /* The proxy adds headers to nothing else. */
    cubby_object_set_take(rule, "headers", CUBBY_MOVE(headers));
    cubby_array_push_take(rules, rule);
    return 0;
}

static int config_accept(const cubby_value *given, const cubby_value *earlier, cubby_value **kept,
                         cubby_error *error) {
    const cubby_value *access = cubby_get(given, "access_control");
    const cubby_value *listed = cubby_get(given, "rules");
    CUBBY_TRY(fields_check(given, config_fields, API_CLOSED, error));
    CUBBY_AUTO_VALUE cubby_value *rules = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        const cubby_value *old = counterpart(listed, i, cubby_get(earlier, "rules"), strcmp);
        if (rule_accept(cubby_at(listed, i), old, rules, error) < 0) {
            return cubby_error_prefix(error, "rule %zu (%.100s)", i + 1,
                                      cubby_get_string(cubby_at(listed, i), "name", "unnamed"));
        }
    }
    CUBBY_AUTO_VALUE cubby_value *config =
        CUBBY_OBJECT_OF({"rules", CUBBY_MOVE(rules)}, {"access_control", cubby_value_ref(access)},
                        {"description", cubby_value_ref(cubby_get(given, "description"))});
    CUBBY_AUTO_VALUE cubby_value *open = CUBBY_OBJECT_OF({"mode", cubby_string("public")});
    CUBBY_AUTO_VALUE cubby_value *policy = egress_policy(config, open);
    CUBBY_TRY(proxy_policy_check(policy, error));
    *kept = CUBBY_MOVE(config);
    return 0;
}

int egress_accept(const cubby_value *given, const cubby_value *earlier, cubby_value **kept,
                  cubby_error *error) {
    return config_accept(given, earlier, kept, error) < 0
               ? cubby_error_prefix(error, "proxy_config")
               : 0;
}

/* The config's rules, with each header replaced by what `change` gives, or dropped for NULL. */
static cubby_value *rules_map(const cubby_value *kept,
                              cubby_value *(*change)(const cubby_value *header)) {
    const cubby_value *listed = cubby_get(kept, "rules");
    cubby_value *rules = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        cubby_value *rule = cubby_value_copy(cubby_at(listed, i)), *headers = cubby_array();
        for (size_t at = 0; at < cubby_count(cubby_get(rule, "headers")); at++) {
            cubby_value *header = change(cubby_at(cubby_get(rule, "headers"), at));
            if (header) {
                cubby_array_push_take(headers, header);
            }
        }
        cubby_object_set_take(rule, "headers", headers);
        cubby_array_push_take(rules, rule);
    }
    return rules;
}

static cubby_value *header_to_send(const cubby_value *header) {
    if (!type_is(header, "workspace_secret")) {
        return cubby_value_ref(header);
    }
    CUBBY_AUTO_BUFFER cubby_buffer resolved = cubby_buffer_init(MAX_VALUE_BYTES);
    if (secrets_resolve(cubby_get_string(header, "value", ""), &resolved, NULL) < 0) {
        return NULL;
    }
    cubby_value *sent = cubby_value_copy(header);
    cubby_object_set_take(sent, "value", cubby_string_take(&resolved));
    return sent;
}

static cubby_value *header_to_show(const cubby_value *header) {
    CUBBY_AUTO_VALUE cubby_value *sent = header_to_send(header);
    cubby_value *shown = cubby_value_copy(header);
    cubby_object_set_take(shown, "is_set", cubby_bool(sent != NULL));
    if (type_is(header, "opaque")) {
        cubby_object_remove(shown, "value");
    }
    return shown;
}

cubby_value *egress_show(const cubby_value *kept) {
    cubby_value *shown = cubby_value_copy(kept);
    cubby_object_set_take(shown, "rules", rules_map(kept, header_to_show));
    return shown;
}

cubby_value *egress_policy(const cubby_value *kept, const cubby_value *ceiling) {
    if (!kept || proxy_policy_is_off(ceiling)) {
        return cubby_value_ref(ceiling);
    }
    cubby_value *rules = rules_map(kept, header_to_send);
    const cubby_value *operators = cubby_get(ceiling, "rules");
    for (size_t i = 0; i < cubby_count(operators); i++) {
        cubby_array_push_take(rules, cubby_value_ref(cubby_at(operators, i)));
    }
    cubby_value *bounds = cubby_value_copy(ceiling);
    cubby_object_remove(bounds, "rules");
    const cubby_value *allow = cubby_get_path(kept, "access_control.allow_list");
    return CUBBY_OBJECT_OF(
        {"mode", cubby_string(cubby_count(allow) ? "list" : "public")},
        {"allow", cubby_value_ref(allow)},
        {"deny", cubby_value_ref(cubby_get_path(kept, "access_control.deny_list"))},
        {"rules", rules}, {"ceiling", bounds});
}
