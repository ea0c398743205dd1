/* Network policies: reading them, checking them, and applying them. */
#include "box/proxy/policy.h"

#include "box/proxy/pattern.h"
#include "box/proxy/rules.h"

#include <string.h>

static bool mode_is(const cubby_value *policy, const char *mode) {
    return cubby_text_equals(cubby_get_text(policy, "mode"), mode);
}

bool proxy_policy_is_off(const cubby_value *policy) {
    return !mode_is(policy, "public") && !mode_is(policy, "list");
}

int proxy_policy_parse(const char *text, cubby_value **policy, cubby_error *error) {
    text = text == NULL ? "off" : strcmp(text, "on") == 0 ? "public" : text;
    if (strcmp(text, "off") == 0 || strcmp(text, "public") == 0) {
        *policy = CUBBY_OBJECT_OF({"mode", cubby_string(text)});
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *allow = cubby_array();
    do {
        size_t size = strcspn(text, ",");
        cubby_array_push_take(allow, cubby_string_text(cubby_text_trim((cubby_text){text, size})));
        text += size;
    } while (*text != '\0' && *++text != '\0');
    CUBBY_TRY(patterns_check(allow, "the network is off, public, or a list of hosts", error));
    *policy = CUBBY_OBJECT_OF({"mode", cubby_string("list")}, {"allow", CUBBY_MOVE(allow)});
    return 0;
}

int proxy_policy_check(const cubby_value *policy, cubby_error *error) {
    if (cubby_value_is(policy, CUBBY_NULL)) {
        return 0;
    }
    if (proxy_policy_is_off(policy) && !mode_is(policy, "off")) {
        return cubby_fail(error, CUBBY_INVALID, "a network's mode must be off, public or list");
    }
    CUBBY_TRY(patterns_check(cubby_get(policy, "allow"), "the allow list", error));
    CUBBY_TRY(patterns_check(cubby_get(policy, "deny"), "the deny list", error));
    CUBBY_TRY(proxy_policy_check(cubby_get(policy, "ceiling"), error));
    return rules_check(cubby_get(policy, "rules"), error);
}

static int check_deny_list(const cubby_value *policy, const endpoint *place,
                           const ip_address *address, cubby_error *error) {
    if (patterns_match(cubby_get(policy, "deny"), place, address) != MATCH_NONE) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Cubby blocked %s: it is on this box's deny list (deny_list)",
                          endpoint_show(place).text);
    }
    return 0;
}

int policy_allows_name(const cubby_value *policy, const endpoint *place, cubby_error *error) {
    const cubby_value *ceiling = cubby_get(policy, "ceiling");
    CUBBY_TRY(ceiling ? policy_allows_name(ceiling, place, error) : 0);
    if (proxy_policy_is_off(policy)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Cubby blocked %s: this box's network is off; --network turns it on",
                          endpoint_show(place).text);
    }
    if (mode_is(policy, "list") &&
        patterns_match(cubby_get(policy, "allow"), place, &place->literal) < MATCH_HOST) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Cubby blocked %s: it is not among this box's allowed hosts; add %s to "
                          "--network, or to the box's allow_list",
                          endpoint_show(place).text, place->host);
    }
    return check_deny_list(policy, place, &place->literal, error);
}

static bool port_is_open(const proxy_settings *settings, uint16_t port) {
    for (size_t i = 0; i < cubby_count(settings->ports); i++) {
        unsigned listed;
        if (number_parse(cubby_as_text(cubby_at(settings->ports, i)), 65535, &listed) &&
            listed == port) {
            return true;
        }
    }
    return port == 80 || port == 443;
}

int policy_allows_address(const cubby_value *policy, const proxy_settings *settings,
                          const endpoint *place, const ip_address *address, bool is_own,
                          cubby_error *error) {
    CUBBY_TRY(check_deny_list(policy, place, address, error));
    if (cubby_get(policy, "ceiling")) {
        return policy_allows_address(cubby_get(policy, "ceiling"), settings, place, address, is_own,
                                     error);
    }
    endpoint_name name = endpoint_show(place);
    pattern_match listed = patterns_match(settings->allow_private, place, address);
    bool is_public = ip_is_public(address) && !is_own;
    if (!is_public && listed < MATCH_HOST) {
        return cubby_fail(
            error, CUBBY_DENIED,
            "Cubby blocked %s: it is %s; the operator can allow it with "
            "--allow-private %s",
            name.text, ip_is_public(address) ? "this machine" : "not a public address", name.text);
    }
    /* A box's own list can name a port only on a public host. */
    bool port_named = listed == MATCH_HOST_AND_PORT ||
                      (is_public && patterns_match(cubby_get(policy, "allow"), place,
                                                   &place->literal) == MATCH_HOST_AND_PORT);
    if (!port_named && !port_is_open(settings, place->port)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Cubby blocked %s: port %u is closed to boxes; the operator can open it "
                          "with --allow-port %u",
                          name.text, place->port, place->port);
    }
    return 0;
}
