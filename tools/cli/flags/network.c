/* An operator's network flags and rules file, as a proxy policy. */
#include "tools/cli/flags/network.h"

#include "box/proxy/proxy.h"
#include "sdk/core/file.h"

#include <sys/stat.h>

#define RULES_FORMAT 1

static int rules_read(const char *path, cubby_value *policy, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file = NULL;
    CUBBY_TRY(file_read_json(path, &file, error));
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IROTH) != 0) {
        return cubby_fail(error, CUBBY_DENIED,
                          "%s holds secrets, and every user may read it: run chmod 600 on it",
                          path);
    }
    int64_t format = cubby_get_int(file, "format", RULES_FORMAT);
    if (format != RULES_FORMAT) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has format %lld, and this Cubby reads format %d", path,
                          (long long)format, RULES_FORMAT);
    }
    if (!cubby_value_is(cubby_get(file, "rules"), CUBBY_ARRAY)) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be an object with a list of \"rules\"",
                          path);
    }
    for (size_t i = 0; i < cubby_count(file); i++) {
        cubby_text key = cubby_key_at(file, i);
        if (cubby_text_equals(key, "rules") || cubby_text_equals(key, "deny")) {
            cubby_object_set_text_take(policy, key, cubby_value_ref(cubby_at(file, i)));
        } else if (!cubby_text_equals(key, "format")) {
            return cubby_fail(error, CUBBY_INVALID,
                              "%s has the key \"%.50s\"; it takes format, rules and deny", path,
                              key.data);
        }
    }
    cubby_error cause;
    return proxy_policy_check(policy, &cause) < 0
               ? cubby_fail(error, cause.code, "%s: %s", path, cause.message)
               : 0;
}

int network_flags_policy(const char *network, const char *rules_path, cubby_value **policy,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *made = NULL;
    CUBBY_TRY(proxy_policy_parse(network, &made, error));
    if (rules_path != NULL) {
        CUBBY_TRY(rules_read(rules_path, made, error));
    }
    *policy = CUBBY_MOVE(made);
    return 0;
}
