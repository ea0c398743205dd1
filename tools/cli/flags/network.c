/* An operator's network flags and rules file, as a proxy policy. */
#include "tools/cli/flags/network.h"

#include "box/proxy/proxy.h"
#include "sdk/core/fields.h"
#include "sdk/core/file.h"

#include <sys/stat.h>

#define RULES_FORMAT 1

static int rules_adopt(const cubby_value *file, cubby_value *policy, cubby_error *error) {
    static const field fields[] = {
        {"format", FIELD_ANY}, {"rules", FIELD_ARRAY | FIELD_REQUIRED}, {"deny", FIELD_ANY}, {0}};
    bool numbered = cubby_value_is(cubby_get(file, "format"), CUBBY_INT);
    CUBBY_TRY(numbered ? fields_check_format(file, "format", RULES_FORMAT, error) : 0);
    CUBBY_TRY(fields_check(file, fields, 0, error));
    cubby_object_merge(policy, file);
    cubby_object_remove(policy, "format");
    return proxy_policy_check(policy, error);
}

static int rules_read(const char *path, cubby_value *policy, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file = NULL;
    CUBBY_TRY(file_read_json(path, &file, error));
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IROTH) != 0) {
        return cubby_fail(error, CUBBY_DENIED,
                          "%s holds secrets, and every user may read it: run chmod 600 on it",
                          path);
    }
    return rules_adopt(file, policy, error) < 0 ? cubby_error_prefix(error, "%s", path) : 0;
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
