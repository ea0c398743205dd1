/* `budgets`: daily caps, read into the rules of tools/bot/usage/budgets.h. */
#include "tools/bot/usage/amount.h"
#include "tools/bot/usage/budgets.h"
#include "tools/cli/bot/config_parts.h"

#include <string.h>

static const char *const measures[] = {"tokens", "turns"};

static bool is_off(const cubby_value *node) {
    cubby_text text = cubby_text_trim(cubby_as_text(node_value(node)));
    return CUBBY_TEXT_IS_ONE_OF(text, "off", "no", "false", "none", "unlimited");
}

/* The measure may follow the number, as in "500k tokens". */
static void read_amount(bot_config *self, const cubby_value *node, const char *title,
                        const char *measure, cubby_value *cap) {
    cubby_text text = cubby_text_trim(cubby_as_text(node_value(node)));
    size_t size = strlen(measure);
    if (text.size > size && strncasecmp(text.data + text.size - size, measure, size) == 0) {
        text.size -= size;
    }
    int64_t amount = CAP_OFF;
    const char *wanted = is_off(node) ? NULL : amount_parse(text, &amount);
    if (wanted || amount == 0) {
        document_fault(&self->file, node, "%s takes %s", title,
                       wanted ?: "a number above 0. For no cap, write off");
    }
    cubby_object_set_take(cap, measure, cubby_int(amount));
}

/* A number of tokens, `off`, or {tokens, turns}. */
static cubby_value *read_cap(bot_config *self, const cubby_value *node, const char *title) {
    cubby_value *cap = cubby_object();
    if (cubby_value_is(node_value(node), CUBBY_OBJECT)) {
        section shape = {title, SECTION_OTHERS("tokens", "turns")};
        section_read(&self->file, node, &shape, self->kept);
        for (size_t i = 0; i < CUBBY_COUNT(measures); i++) {
            const cubby_value *given = section_get(node, measures[i]);
            if (node_value(given)) {
                read_amount(self, given, measures[i], measures[i], cap);
            }
        }
    } else if (node_value(node)) {
        bool of_turns = strcasestr(cubby_as_string(node_value(node), ""), "turns") != NULL;
        for (size_t i = 0; i < CUBBY_COUNT(measures); i++) {
            if (is_off(node) || i == of_turns) {
                read_amount(self, node, title, measures[i], cap);
            }
        }
    }
    return cap;
}

/* ACCOUNT:ID, if `typed` is that or an id that only one account could have. Else NULL. */
static cubby_value *person_of(const bot_config *self, const char *typed) {
    const char *account = NULL;
    size_t fitting = 0;
    for (size_t i = 0; i < self->host.account_count; i++) {
        const char *name = self->accounts[i].name;
        size_t size = strlen(name);
        if (strncasecmp(typed, name, size) == 0 && typed[size] == ':' &&
            platform_id_fits(self->types[i]->person_ids, typed + size + 1)) {
            return cubby_string_printf("%s%s", name, typed + size);
        }
        if (platform_id_fits(self->types[i]->person_ids, typed)) {
            account = name;
            fitting++;
        }
    }
    return fitting == 1 ? cubby_string_printf("%s:%s", account, typed) : NULL;
}

static cubby_value *read_people(bot_config *self, const cubby_value *node) {
    cubby_value *people = cubby_object();
    const cubby_value *members = section_members(&self->file, node, "people");
    for (size_t i = 0; self->host.account_count > 0 && i < cubby_count(members); i++) {
        const cubby_value *given = cubby_at(members, i);
        CUBBY_AUTO_VALUE cubby_value *person =
            person_of(self, config_keep_trimmed(self, cubby_key_at(members, i).data));
        if (!person) {
            document_fault(&self->file, given,
                           "each key of people is a person's id, as in `admins`. Where several "
                           "accounts could have it, write ACCOUNT:ID");
        } else if (cubby_get(people, cubby_as_string(person, ""))) {
            document_fault(&self->file, given, "people has this person twice");
        } else {
            cubby_object_set_take(people, cubby_as_string(person, ""),
                                  read_cap(self, given, "a person's cap"));
        }
    }
    return people;
}

static cubby_value *open_accounts(const bot_config *self) {
    cubby_value *open = cubby_object();
    for (size_t i = 0; i < self->host.account_count; i++) {
        const cubby_value *allowed = self->access[i].allow;
        for (size_t k = 0; k < cubby_count(allowed); k++) {
            if (cubby_text_equals(cubby_as_text(cubby_at(allowed, k)), "*")) {
                cubby_object_set_take(open, self->access[i].name, cubby_bool(true));
            }
        }
    }
    return open;
}

static cubby_value *read_rules(bot_config *self, const cubby_value *node) {
    if (is_off(node)) {
        return cubby_object();
    }
    section shape = {"budgets", SECTION_OTHERS("person", "bot", "people")};
    section_read(&self->file, node, &shape, self->kept);
    return CUBBY_OBJECT_OF({"person", read_cap(self, section_get(node, "person"), "person")},
                           {"bot", read_cap(self, section_get(node, "bot"), "bot")},
                           {"people", read_people(self, section_get(node, "people"))},
                           {"open", open_accounts(self)});
}

void config_read_budgets(bot_config *self, const cubby_value *root) {
    CUBBY_AUTO_VALUE cubby_value *rules = read_rules(self, section_get(root, "budgets"));
    host_extension made = budgets_new(rules, &self->settings);
    if (made.type) {
        host_extensions_add(&self->host.extensions, made);
    }
    if (!made.type || cubby_value_failed(rules)) {
        document_fault(&self->file, NULL, "there is no memory for the budgets");
    }
}
