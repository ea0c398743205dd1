/* Finds a turn's scopes, and combines them. */
#include "tools/host/turn/scope.h"

#include "system/shared_folder.h"
#include "tools/host/internal.h"
#include "tools/host/turn/scope_notes.h"

#include <assert.h>
#include <cubby/log.h>
#include <stdatomic.h>
#include <string.h>

typedef struct scopes {
    const cubby_value *everybody, *list, *remarks;
    const host_model *models;
    atomic_llong warned_ms;
} scopes;

#define MIN_MASKED_BYTES 12
#define WARN_AGAIN_MS ((int64_t)3600 * 1000)

static int start(void *user, host *host, cubby_error *error) {
    (void)host, (void)error;
    const scopes *self = user;
    for (size_t i = 0; i < cubby_count(self->remarks); i++) {
        cubby_log(CUBBY_LOG_WARNING, "%s", cubby_as_text(cubby_at(self->remarks, i)).data);
    }
    return 0;
}

static void check(void *user, cubby_value *findings) {
    const scopes *self = user;
    for (size_t i = 0; i < cubby_count(self->remarks); i++) {
        host_findings_add_take(findings, "folders", "note",
                               cubby_value_ref(cubby_at(self->remarks, i)));
    }
}

static const host_extension_type scopes_type = {.start = start, .check = check, .close = free};

int scopes_add(host_extensions *extensions, const cubby_value *given, const host_model *models,
               cubby_error *error) {
    scopes *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (scopes){cubby_get(given, "everybody"), cubby_get(given, "scopes"),
                     cubby_get(given, "remarks"), models, -WARN_AGAIN_MS};
    host_extensions_add(extensions, (host_extension){&scopes_type, made});
    return 0;
}

static scopes *scopes_of(const host_turn *turn) {
    return host_extension_find(turn->host, &scopes_type);
}

static bool has_id(const cubby_value *scope, const char *key, const char *account, const char *id) {
    CUBBY_AUTO_VALUE cubby_value *whole =
        account && id ? cubby_string_printf("%s:%s", account, id) : NULL;
    return whole && cubby_get_text_key(cubby_get(scope, key), cubby_as_text(whole));
}

static bool has_chat(const cubby_value *scope, const chat *chat) {
    const chat_name *name = &chat->name;
    return has_id(scope, "chats", name->account, name->id) ||
           has_id(scope, "chats", name->account, moves_later_id(chat->account, name->id));
}

/* Only what the operator means. That nobody else does use the box is up to store/box_owners.c. */
static bool box_is_personal(const host_turn *turn) {
    static const char *const names[] = {"{sender_id}", "{run_id}", "{query_id}", "{event_id}"};
    const char *at = cubby_get_string(turn->config, "box-session-id-template", "");
    bool found = false;
    for (; (at = strchr(at, '{')); at += at[1] == '{' ? 2 : 1) {
        for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
            found |= cubby_text_starts_with(cubby_text_of(at), names[i]);
        }
    }
    return !turn->chat->name.group || (found && cubby_get_bool(turn->config, "box-enabled", true));
}

/* Puts the scope's items before those that `all` has. */
static void prepend(cubby_value *all, const cubby_value *scope, const char *key) {
    const cubby_value *items = cubby_get(scope, key), *before = cubby_get(all, key);
    if (cubby_count(items) > 0) {
        cubby_value *joined = cubby_value_copy(items);
        for (size_t i = 0; i < cubby_count(before); i++) {
            cubby_array_push_take(joined, cubby_value_ref(cubby_at(before, i)));
        }
        cubby_object_set_take(all, key, joined);
    }
}

/* Where only one can hold, the later scope's does. For rules that means coming first. */
static void combine(cubby_value *all, const cubby_value *scope) {
    static const char *const named[] = {"folders", "variables"};
    static const char *const single[] = {"network", "image", "models"};
    for (size_t i = 0; i < CUBBY_COUNT(named); i++) {
        cubby_value *merged = cubby_object();
        cubby_object_merge(merged, cubby_get(all, named[i]));
        cubby_object_merge(merged, cubby_get(scope, named[i]));
        cubby_object_set_take(all, named[i], merged);
    }
    for (size_t i = 0; i < CUBBY_COUNT(single); i++) {
        if (cubby_get(scope, single[i])) {
            cubby_object_set_take(all, single[i], cubby_value_ref(cubby_get(scope, single[i])));
        }
    }
    prepend(all, scope, "rules");
    prepend(all, scope, "deny");
}

static cubby_value *policy_of(const cubby_value *general, const cubby_value *all) {
    cubby_value *policy = CUBBY_OBJECT_OF({"mode", cubby_string("off")});
    cubby_object_merge(policy, general);
    if (cubby_get(all, "network")) {
        cubby_object_remove(policy, "allow");
        cubby_object_merge(policy, cubby_get(all, "network"));
    }
    prepend(policy, all, "rules");
    prepend(policy, all, "deny");
    return policy;
}

static void add_folders(host_turn *turn, const cubby_value *folders) {
    for (size_t i = 0; i < cubby_count(folders); i++) {
        cubby_value *path =
            cubby_string_printf(SHARED_FOLDER_ROOT "/%s", cubby_key_at(folders, i).data);
        cubby_array_push_take(
            turn->folders,
            CUBBY_OBJECT_OF({"source", cubby_value_ref(cubby_at(folders, i))}, {"path", path}));
    }
}

int scope_settle(host_turn *turn, cubby_error *error) {
    const scopes *self = scopes_of(turn);
    if (!self) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *all = cubby_object(), *held = cubby_object(),
                                 *withheld = cubby_array();
    bool is_personal = box_is_personal(turn);
    combine(all, self->everybody);
    for (size_t i = 0; i < cubby_count(self->list); i++) {
        const cubby_value *scope = cubby_at(self->list, i);
        bool by_chat = has_chat(scope, turn->chat);
        bool by_person = has_id(scope, "people", turn->chat->name.account, turn->sender);
        if (by_chat || (by_person && is_personal)) {
            combine(all, scope);
            cubby_object_set_take(all, by_chat ? "for_chat" : "for_person", cubby_bool(true));
            cubby_object_set_text_take(held, cubby_get_text(scope, "name"), cubby_bool(true));
        } else if (by_person) {
            cubby_array_push_take(withheld, cubby_value_ref(cubby_get(scope, "name")));
        }
    }
    cubby_object_set_take(all, "held", CUBBY_MOVE(held));
    cubby_object_set_take(all, "policy", policy_of(turn->host->options.network, all));
    add_folders(turn, cubby_get(all, "folders"));
    scope_notes_add(turn->notes, all, withheld);
    turn->scope = CUBBY_MOVE(all);
    return cubby_value_failed(turn->scope) ? cubby_fail_memory(error) : 0;
}

/* Who gets a thing, from the least to the most that can be said for the turn. */
typedef enum claim {
    CLAIM_NONE,   /* No scope names it. */
    CLAIM_OTHERS, /* Only scopes that the turn does not have. */
    CLAIM_OWN,
} claim;

static claim stronger(claim one, claim other) {
    return one > other ? one : other;
}

static claim claim_of(const host_turn *turn, const cubby_value *scope) {
    const cubby_value *held = cubby_get(turn->scope, "held");
    return cubby_get_text_key(held, cubby_get_text(scope, "name")) ? CLAIM_OWN : CLAIM_OTHERS;
}

/* The part of GROUP/OWN_NAME after the slash, if it is of that group. */
static const char *within(const char *entry, const char *group) {
    size_t size = group ? strlen(group) : 0;
    return size > 0 && strncmp(entry, group, size) == 0 && entry[size] == '/' ? entry + size + 1
                                                                              : NULL;
}

typedef struct thing {
    const char *kind, *name, *group, *own_name;
    bool any_part;
} thing;

static bool is_named(const char *entry, const thing *wanted) {
    const char *part = within(entry, wanted->group);
    if (part || wanted->any_part) {
        return part && (wanted->any_part || strcmp(part, wanted->own_name ?: "") == 0);
    }
    return strcmp(entry, wanted->name ?: "") == 0 || strcmp(entry, wanted->group ?: "") == 0;
}

static claim claim_on(const host_turn *turn, thing wanted) {
    const scopes *self = scopes_of(turn);
    claim found = CLAIM_NONE;
    for (size_t i = 0; self && i < cubby_count(self->list); i++) {
        const cubby_value *scope = cubby_at(self->list, i), *names = cubby_get(scope, wanted.kind);
        for (size_t at = 0; at < cubby_count(names); at++) {
            if (is_named(cubby_as_string(cubby_at(names, at), ""), &wanted)) {
                found = stronger(found, claim_of(turn, scope));
            }
        }
    }
    return found;
}

bool scope_allows_tool(const host_turn *turn, const char *name, const char *group) {
    return claim_on(turn, (thing){"tools", name, group}) != CLAIM_OTHERS ||
           claim_on(turn, (thing){"tools", .group = group, .any_part = true}) == CLAIM_OWN;
}

bool scope_allows_skill(const host_turn *turn, const char *name) {
    return claim_on(turn, (thing){"skills", name}) != CLAIM_OTHERS;
}

/* The group of which the entry names a tool that is not there, or NULL. */
static const char *group_with_typo(const char *entry, const cubby_value *tools) {
    const char *found = NULL;
    for (size_t i = 0; strchr(entry, '/') && i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i);
        const char *group = cubby_get_string(tool, "group", NULL), *part = within(entry, group);
        if (part && cubby_text_equals(cubby_get_text(tool, "own_name"), part)) {
            return NULL;
        }
        found = part ? group : found;
    }
    return found;
}

/* [{scope, group, sentence}] */
static cubby_value *typos_of(const scopes *self, const cubby_value *tools) {
    cubby_value *typos = cubby_array();
    for (size_t i = 0; self && i < cubby_count(self->list); i++) {
        const cubby_value *scope = cubby_at(self->list, i), *names = cubby_get(scope, "tools");
        for (size_t at = 0; at < cubby_count(names); at++) {
            const char *entry = cubby_as_string(cubby_at(names, at), "");
            const char *group = group_with_typo(entry, tools);
            if (!group) {
                continue;
            }
            cubby_value *sentence = cubby_string_printf(
                "the scope %s names %s, but %s has no such tool. Until that is put right, all of "
                "its tools are only for the scopes that name them, and for this one",
                cubby_get_text(scope, "name").data, entry, group);
            cubby_array_push_take(typos, CUBBY_OBJECT_OF({"scope", cubby_value_ref(scope)},
                                                         {"group", cubby_string(group)},
                                                         {"sentence", sentence}));
        }
    }
    return typos;
}

cubby_value *scopes_find_typos(const host_extensions *extensions, const cubby_value *tools) {
    cubby_value *sentences = cubby_array();
    const scopes *self = host_extensions_find(extensions, &scopes_type);
    CUBBY_AUTO_VALUE cubby_value *typos = self ? typos_of(self, tools) : NULL;
    for (size_t i = 0; i < cubby_count(typos); i++) {
        cubby_array_push_take(sentences,
                              cubby_value_ref(cubby_get(cubby_at(typos, i), "sentence")));
    }
    return sentences;
}

static void warn_of(scopes *self, const cubby_value *typos) {
    if (cubby_count(typos) > 0 && cubby_now_ms() - self->warned_ms >= WARN_AGAIN_MS) {
        self->warned_ms = cubby_now_ms();
        for (size_t i = 0; i < cubby_count(typos); i++) {
            cubby_log(CUBBY_LOG_WARNING, "%s", cubby_get_text(cubby_at(typos, i), "sentence").data);
        }
    }
}

/* A mistyped name may have meant any tool of its group that no scope names. */
static claim claim_by_typos(const host_turn *turn, const cubby_value *typos, const char *group) {
    claim found = CLAIM_NONE;
    for (size_t i = 0; group && i < cubby_count(typos); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(typos, i), "group"), group)) {
            found = stronger(found, claim_of(turn, cubby_get(cubby_at(typos, i), "scope")));
        }
    }
    return found;
}

void scope_choose_tools(const host_turn *turn, cubby_value *tools) {
    assert(cubby_value_is(tools, CUBBY_ARRAY) || cubby_value_failed(tools));
    CUBBY_AUTO_VALUE cubby_value *typos = typos_of(scopes_of(turn), tools);
    warn_of(scopes_of(turn), typos);
    for (size_t i = cubby_count(tools); i-- > 0;) {
        const cubby_value *tool = cubby_at(tools, i);
        thing wanted = {"tools", cubby_get_string(tool, "name", ""),
                        cubby_get_string(tool, "group", NULL),
                        cubby_get_string(tool, "own_name", NULL)};
        if ((claim_on(turn, wanted) ?: claim_by_typos(turn, typos, wanted.group)) == CLAIM_OTHERS) {
            cubby_array_remove(tools, i, 1);
        }
    }
}

scope_models scope_models_of(const host_turn *turn) {
    const cubby_value *own = cubby_get(turn->scope, "models");
    const host_options *options = &turn->host->options;
    return own ? (scope_models){scopes_of(turn)->models + cubby_get_int(own, "first", 0),
                                (size_t)cubby_get_int(own, "count", 0), true}
               : (scope_models){options->models, options->model_count};
}

scope_box scope_box_of(const host_turn *turn) {
    const cubby_value *all = turn->scope;
    return (scope_box){.variables = cubby_get(all, "variables"),
                       .network = cubby_get(all, "policy") ?: turn->host->options.network,
                       .image = cubby_get_string(all, "image", NULL),
                       .for_chat = cubby_get_bool(all, "for_chat", false),
                       .for_person = cubby_get_bool(all, "for_person", false),
                       .is_personal = box_is_personal(turn)};
}

cubby_value *scope_mask(const cubby_value *variables, cubby_text text) {
    cubby_value *masked = cubby_string_text(text);
    for (size_t i = 0; i < cubby_count(variables); i++) {
        cubby_text value = cubby_as_text(cubby_at(variables, i)), rest = cubby_as_text(masked);
        CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
        const char *at;
        while (value.size >= MIN_MASKED_BYTES && rest.size > 0 &&
               (at = memmem(rest.data, rest.size, value.data, value.size))) {
            size_t before = (size_t)(at - rest.data);
            cubby_buffer_append(&out, rest.data, before);
            cubby_buffer_printf(&out, "[$%s]", cubby_key_at(variables, i).data);
            rest = (cubby_text){at + value.size, rest.size - before - value.size};
        }
        if (rest.size < cubby_as_text(masked).size) {
            cubby_buffer_append_text(&out, rest);
            cubby_value_free(masked);
            masked = cubby_string_take(&out);
        }
    }
    return masked;
}
