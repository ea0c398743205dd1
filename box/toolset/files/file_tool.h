/* What the file tools share. */
#ifndef BOX_TOOLSET_FILES_FILE_TOOL_H
#define BOX_TOOLSET_FILES_FILE_TOOL_H

#include "box/files/files.h"
#include "box/toolset/files/tools.h"

#define FILE_TOOL_MAX_BYTES ((int64_t)50 << 10)

typedef struct file_call {
    box *box;
    files *files;
    const cubby_value *arguments;
    const char *path; /* That argument, made absolute from the shell's directory. */
    cubby_wait wait;
    cubby_value *result; /* Starts as {ok: true}, and takes the findings. */
} file_call;

typedef int file_tool_job(const file_call *call, cubby_error *error);

/* Runs a job on a file service of its own, and turns a refusal into {ok: false, error}. */
int file_tool_run(file_tool_job *job, box *box, const cubby_value *arguments, cubby_wait wait,
                  cubby_value **result, cubby_error *error);

/* Every tool counts lines from 1 and includes the last. Gives 0 and -1 for those left out. */
#define LINE_PARAMETER(name, description) \
    { name, FIELD_INT, description, .minimum = -1 }
int file_tool_lines(const file_call *call, int64_t *start_line, int64_t *end_line,
                    cubby_error *error);

#define CHARSET_PARAMETER                                                         \
    {                                                                             \
        "charset", FIELD_ANY_STRING,                                              \
            "For text that is not UTF-8 and has no byte order mark, such as GBK." \
    }

#define OFFSET_PARAMETER(description) \
    { "offset", FIELD_INT, description, .default_number = 1, .minimum = 1 }

/* The entries that `offset` passes over. */
int64_t file_tool_skip(const file_call *call);

/* Sets `next_offset` after `count` more entries, if there are `more`. */
void file_tool_set_next(const file_call *call, bool more, size_t count);

/* Sets `truncated` and `truncated_by`, from a reason or NULL. */
void file_tool_set_truncation(cubby_value *result, const char *reason);

#endif
