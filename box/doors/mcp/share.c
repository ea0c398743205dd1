/* Copies whose local end a model names, and so must stay in the shared folder. */
#include "box/doors/mcp/share.h"

#include "box/toolset/common/arguments.h"
#include "box/toolset/toolset.h"

#include <string.h>
#include <sys/stat.h>

static const tool shared_tools[] = {
    {"copy_to",
     "Copy a file or directory, of any size, from the user's shared folder into the box.",
     (const field[]){{"source", FIELD_TEXT | FIELD_REQUIRED,
                      "Its path in the shared folder; . is all of that."},
                     {"destination", FIELD_TEXT,
                      "The box's directory to put it in. Made if missing.",
                      .default_string = "/workspace"},
                     {0}},
     .changes = true, .only_files = true},
    {"copy_from",
     "Copy a file or directory, of any size, from the box into the user's shared folder, replacing "
     "files of the same names.",
     (const field[]){{"source", FIELD_TEXT | FIELD_REQUIRED,
                      "Its path in the box, such as /workspace/report.pdf."},
                     {"destination", FIELD_TEXT,
                      "The directory in the shared folder. Made if missing.",
                      .default_string = "."},
                     {0}},
     .changes = true, .only_files = true},
};

static const tool *shared_tool(const char *name) {
    for (size_t i = 0; i < CUBBY_COUNT(shared_tools); i++) {
        if (strcmp(shared_tools[i].name, name) == 0) {
            return &shared_tools[i];
        }
    }
    return NULL;
}

bool share_serves(const char *name) {
    return shared_tool(name) != NULL;
}

cubby_value *share_describe(const cubby_value *tools) {
    cubby_value *list = cubby_array();
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const tool *own = shared_tool(cubby_get_string(cubby_at(tools, i), "name", ""));
        cubby_array_push_take(list, own ? toolset_describe_one(own)
                                        : cubby_value_ref(cubby_at(tools, i)));
    }
    return list;
}

/* A copy makes no link, so a box cannot add one between this check and the use. */
static int check_inside(const char *folder, const char *path, cubby_error *error) {
    for (const char *rest = path; *rest; rest += strspn(rest, "/")) {
        cubby_text part = {rest, strcspn(rest, "/")};
        rest += part.size;
        CUBBY_AUTO_VALUE cubby_value *so_far =
            cubby_string_printf("%s/%.*s", folder, (int)(rest - path), path);
        struct stat status;
        if (*path == '/' || cubby_text_equals(part, "..") || cubby_value_failed(so_far) ||
            strlen(folder) + strlen(path) + 2 >= PATH_MAX ||
            (lstat(cubby_as_text(so_far).data, &status) == 0 && S_ISLNK(status.st_mode))) {
            return cubby_fail(error, CUBBY_DENIED,
                              "a path in the shared folder is relative, with no .. and no link: %s",
                              path);
        }
    }
    return 0;
}

int share_call(const char *folder, copy_job job, const char *name, const cubby_value *arguments,
               cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *checked = NULL;
    CUBBY_TRY(arguments_check(shared_tool(name)->parameters, arguments, &checked, error));
    bool inward = strcmp(name, "copy_to") == 0;
    const char *source = cubby_get_string(checked, "source", "");
    CUBBY_AUTO_VALUE cubby_value *into =
        cubby_string_printf("%s/", cubby_get_string(checked, "destination", ""));
    const char *destination = cubby_as_text(into).data;
    CUBBY_TRY(check_inside(folder, inward ? source : destination, error));
    copy_path local = copy_path_join(folder, inward ? source : destination);
    job.local_path = local.text;
    job.box_path = inward ? destination : source;
    CUBBY_AUTO_VALUE cubby_value *summary = NULL;
    bool copied = (inward ? client_copy_to : client_copy_from)(&job, &summary, error) == 0;
    *result = CUBBY_OBJECT_OF({"ok", cubby_bool(copied)},
                              {"error", copied ? NULL : cubby_string(error->message)});
    cubby_object_merge(*result, summary);
    return 0;
}
