/* The table of tools. */
#include "box/toolset/toolset.h"
#include "box/toolset/browser/browser.h"
#include "box/toolset/common/arguments.h"
#include "box/toolset/dispatch.h"
#include "box/toolset/files/tools.h"
#include "box/toolset/workbench/exec.h"
#include "box/toolset/workbench/python.h"
#include "box/toolset/workbench/shell.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static const tool *const tools[] = {
    &exec_tool,    &read_tool,       &write_tool,     &edit_tool,  &glob_tool,
    &grep_tool,    &list_files_tool, &undo_edit_tool, &shell_tool, &python_tool,
    &browser_tool, &copy_to_tool,    &copy_from_tool,
};

/* Boxes see the machine's /usr. */
static bool is_offered(const tool *tool) {
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin"};
    for (size_t i = 0; tool->program && i < CUBBY_COUNT(folders); i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", folders[i], tool->program);
        if (access(path, X_OK) == 0) {
            return true;
        }
    }
    return !tool->program;
}

cubby_value *toolset_describe_one(const tool *tool) {
    return CUBBY_OBJECT_OF(
        {"name", cubby_string(tool->name)}, {"description", cubby_string(tool->description)},
        {"parameters", arguments_schema(tool->parameters)}, {"changes", cubby_bool(tool->changes)},
        {"risk", cubby_int(tool_risk_of(tool))}, {"for_programs", cubby_bool(tool->for_programs)});
}

cubby_value *toolset_describe(void) {
    cubby_value *list = cubby_array();
    for (size_t i = 0; i < CUBBY_COUNT(tools); i++) {
        if (is_offered(tools[i])) {
            cubby_array_push_take(list, toolset_describe_one(tools[i]));
        }
    }
    return list;
}

int toolset_find(const char *name, const cubby_value *arguments, const tool **found,
                 cubby_value **checked, cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(tools); i++) {
        const tool *tool = tools[i];
        if (strcmp(tool->name, name) != 0) {
            continue;
        }
        if (!is_offered(tool)) {
            return cubby_fail(error, CUBBY_NOT_FOUND,
                              "the tool %s needs %s, which is not installed", name, tool->program);
        }
        cubby_error mistake;
        if (arguments_check(tool->parameters, arguments, checked, &mistake) < 0) {
            return cubby_fail(error, mistake.code, "%s: %s", name, mistake.message);
        }
        *found = tool;
        return 0;
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "there is no tool named \"%s\"", name);
}

int toolset_call(box *box, const char *name, const cubby_value *arguments, cubby_wait wait,
                 cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *action =
        CUBBY_OBJECT_OF({"tool", cubby_string(name)}, {"arguments", cubby_value_ref(arguments)});
    CUBBY_AUTO_VALUE cubby_value *observation = dispatch_action(box, action, NULL, wait);
    CUBBY_TRY(observation_check(observation, error));
    *result = cubby_value_ref(cubby_get(observation, "result"));
    return 0;
}
