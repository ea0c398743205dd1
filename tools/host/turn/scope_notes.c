/* Tools and skills speak for themselves, so these notes are on the box alone. */
#include "tools/host/turn/scope_notes.h"

#include "system/shared_folder.h"

/* Of an object, its keys. */
static void add_list(cubby_buffer *out, const char *title, const char *prefix,
                     const cubby_value *items, const char *advice) {
    if (cubby_count(items) == 0) {
        return;
    }
    cubby_buffer_printf(out, "%s%s: ", out->size > 0 ? "\n" : "", title);
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_text item = cubby_value_is(items, CUBBY_OBJECT) ? cubby_key_at(items, i)
                                                              : cubby_as_text(cubby_at(items, i));
        cubby_buffer_printf(out, "%s%s%s", i > 0 ? ", " : "", prefix, item.data);
    }
    cubby_buffer_printf(out, ".%s", advice);
}

static cubby_value *hosts_with_credentials(const cubby_value *rules) {
    cubby_value *hosts = cubby_object();
    for (size_t i = 0; i < cubby_count(rules); i++) {
        const cubby_value *rule = cubby_at(rules, i), *matched = cubby_get(rule, "match_hosts");
        bool adds =
            cubby_get_bool(rule, "enabled", true) && cubby_count(cubby_get(rule, "headers")) > 0;
        for (size_t at = 0; adds && at < cubby_count(matched); at++) {
            cubby_object_set_text_take(hosts, cubby_as_text(cubby_at(matched, at)), cubby_null());
        }
    }
    return hosts;
}

void scope_notes_add(cubby_value *notes, const cubby_value *given, const cubby_value *withheld) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    bool is_offline = cubby_text_equals(cubby_as_text(cubby_get_path(given, "policy.mode")), "off");
    CUBBY_AUTO_VALUE cubby_value *hosts =
        is_offline ? NULL : hosts_with_credentials(cubby_get(given, "rules"));
    add_list(&out, "Read-only shared folders in your box", SHARED_FOLDER_ROOT "/",
             cubby_get(given, "folders"),
             " Look there for files that users mean but have not sent. To change or send one, copy "
             "it to /workspace first.");
    add_list(&out, "Environment variables in your box", "$", cubby_get(given, "variables"),
             " Use them by name in commands. Never print their values or save them in files.");
    add_list(&out, "The only hosts that your box can reach", "",
             cubby_get_path(given, "network.allow"), "");
    add_list(&out, "Credentials are added for you to HTTPS requests from your box to", "", hosts,
             " You need no key for those.");
    add_list(&out, "The sender has extra access that is withheld here, as this box is shared", "",
             withheld, " If a task needs it, tell them to ask you in a private chat.");
    if (out.size > 0) {
        cubby_array_push_take(notes, cubby_string_take(&out));
    }
}
