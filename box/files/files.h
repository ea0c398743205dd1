/* A box's files, through the file service inside it. What the service says is checked before it
 * is passed on, but names and contents are still the box's own words.
 *
 * A `files` is one process in the box: open it, do one job, close it. One thread at a time; calls
 * block. Paths are the box's, and relative ones start at /workspace. Links are followed as a
 * command would follow them; special files are refused or skipped. A refusal is CUBBY_NOT_FOUND,
 * CUBBY_DENIED, CUBBY_EXISTS, CUBBY_TOO_LARGE, CUBBY_LIMIT, CUBBY_SYSTEM or CUBBY_INVALID (for a
 * folder, the message holds "is a directory"), and names the path. After any other failure, only
 * closing is left. */
#ifndef BOX_FILES_FILES_H
#define BOX_FILES_FILES_H

#include "box/engine/engine.h"

typedef struct files files;

int files_open(box *box, cubby_wait wait, files **opened, cubby_error *error);

/* Abandons an unfinished upload, which leaves nothing behind. Accepts NULL. */
void files_close(files *files);
#define AUTO_FILES CUBBY_CLEANUP(files_clear)
void files_clear(files **files);

/* Whether a failure was a refusal of that one operation. */
bool files_refused(int code);

typedef struct file_info {
    bool is_file; /* A regular one. */
    bool is_folder;
    int64_t size;
    int64_t mode; /* The permission bits. */
    int64_t modified_ns;
    int64_t changed_ns;
    int64_t device;
    int64_t inode;
} file_info;

int files_stat(files *files, const char *path, cubby_wait wait, file_info *info,
               cubby_error *error);

/* Gives {entries: [{name, type: "file" | "folder" | "link" | "other", size, mode, modified_ms}],
 * total}: the first FILES_MAX_RESULTS by name. A name that is not UTF-8 also has `raw_name`. */
#define FILES_MAX_RESULTS 10000
int files_list(files *files, const char *path, cubby_wait wait, cubby_value **listing,
               cubby_error *error);

/* The same, after the first `skip` names. */
int files_list_from(files *files, const char *path, size_t skip, cubby_wait wait,
                    cubby_value **listing, cubby_error *error);

int files_set_mode(files *files, const char *path, int64_t mode, cubby_wait wait,
                   cubby_error *error);

/* Makes a folder and its missing parents. One that is there is fine. */
int files_make_folder(files *files, const char *path, cubby_wait wait, cubby_error *error);

/* Text comes and goes as UTF-8. A file is in the charset of its byte order mark, else in `charset`,
 * a name for iconv, else, with NULL, in UTF-8. */

typedef struct files_lines {
    const char *path;
    int64_t first_line; /* From 1. */
    int64_t max_lines;
    int64_t max_bytes;  /* At most 4 MiB. */
    int64_t skip_bytes; /* Of the first line. */
    const char *charset;
} files_lines;

/* Gives {content, lines, partial, charset?, truncated_by?: "lines" | "bytes"}: whole lines joined
 * by "\n", without a byte order mark or the "\r" of "\r\n". If the first does not fit, its start is
 * `partial`. */
int files_read_lines(files *files, const files_lines *request, cubby_wait wait, cubby_value **page,
                     cubby_error *error);

/* A change to a file of at most 16 MiB. Line endings match in either style, and new text takes the
 * style of what it replaces. Without `old_text`, a missing file is made. */
typedef struct files_change {
    const char *path;
    cubby_text new_text;

    /* What it replaces: the one place where `old_text` stands, in the lines if they are given; else
     * the lines; else, with `whole`, the file, of any size, but for its mark. */
    cubby_text old_text;
    int64_t start_line; /* From 1; -1 is after the last, and 0 is no range. */
    int64_t end_line;   /* Included; -1 is the last, and `start_line` - 1 inserts. */
    bool whole;

    bool lint; /* It is not applied if it adds a syntax error. */
    const char *charset;
    bool raw; /* The texts are bytes, to be taken as they are. */
} files_change;

/* Adds `new_text` to a file of any size, in its `charset`. */
int files_append(files *files, const files_change *change, cubby_wait wait, cubby_error *error);

/* Gives {applied, undoable, not_utf8, diff, syntax_error?}. Refuses to mix two encodings. */
int files_apply(files *files, const files_change *change, cubby_wait wait, cubby_value **outcome,
                cubby_error *error);

/* Takes back a file's last change, if nothing else has changed it since. Gives {removed, not_utf8,
 * diff}. */
int files_undo(files *files, const char *path, cubby_wait wait, cubby_value **outcome,
               cubby_error *error);

typedef struct files_search {
    const char *path;
    const char *glob;  /* With *, ?, [...], {a,b} and **. For grep, NULL is every file. */
    bool anchored;     /* The glob starts at `path`; else it may start in any folder below. */
    bool skip_clutter; /* Stay out of .git, node_modules and the like, unless the glob names it. */
    int64_t max_matches; /* At most FILES_MAX_RESULTS. */
    int64_t max_bytes;   /* Of paths and lines together; 0 is the most, 4 MiB. */

    bool newest_first; /* For glob; else by path. */

    cubby_text pattern;     /* For grep: a PCRE2 expression, */
    bool literal;           /* or plain text. */
    int64_t max_line_chars; /* Longer lines are cut around the match; 0 is 65536. */
    const char *charset;    /* Of the files that are not UTF-8. */

    int64_t skip; /* So many matches are passed over. */
} files_search;

/* Both give {matches, total, notice?, truncated_by?: "matches" | "bytes" | "scan" | "line"} and
 * enter no linked folder. A glob match is {path, is_folder, size, modified_ms}. A grep match is
 * {path, line, text}; files with a NUL are skipped. `notice` says what was not searched. */
int files_glob(files *files, const files_search *search, cubby_wait wait, cubby_value **found,
               cubby_error *error);
int files_grep(files *files, const files_search *search, cubby_wait wait, cubby_value **found,
               cubby_error *error);

typedef struct files_source {
    const char *path;
    bool no_links; /* Refuse a symbolic link at any level. */
} files_source;

/* Moving bytes has no deadline of its own, but for this one on each step. */
#define FILES_SILENCE_MS 120000

/* Opens a regular file for reading, in place of the last one. */
int files_select(files *files, const files_source *source, cubby_wait wait, file_info *info,
                 cubby_error *error);

/* Gives a range of the selected file to `sink`, in pieces. The range ends early with the file. If
 * `sink` fails, only closing is left. */
typedef int files_sink(void *user, cubby_text bytes, cubby_error *error);
int files_download(files *files, int64_t offset, int64_t length, files_sink *sink, void *user,
                   cubby_wait wait, cubby_error *error);

/* The same, appended to a buffer. FILES_CHUNK_BYTES is what those who copy hold at a time. */
#define FILES_CHUNK_BYTES ((size_t)1 << 20)
int files_read(files *files, int64_t offset, size_t max_bytes, cubby_buffer *out, cubby_wait wait,
               cubby_error *error);

/* Removes the regular file at `path`, through no link, if it is still as `info` has it. */
int files_remove_unchanged(files *files, const char *path, const file_info *info, cubby_wait wait,
                           cubby_error *error);

typedef struct files_target {
    const char *path; /* Missing parents are made. */
    bool append;
    bool no_links;
    int64_t mode;  /* 0 keeps a file's mode, and makes a new one 0664. */
    bool unsynced; /* For one of many, whose original is kept. */
    bool only_new; /* Finishing fails with CUBBY_EXISTS if anything has the name. */
} files_target;

/* An upload shows only once it is finished, whole. No other call may come between its steps. A
 * write that the box refuses fails a later step, and only closing is then left. */
int files_upload_begin(files *files, const files_target *target, cubby_wait wait,
                       cubby_error *error);
int files_upload_write(files *files, cubby_text bytes, cubby_wait wait, cubby_error *error);
int files_upload_finish(files *files, cubby_wait wait, cubby_error *error);

/* After CUBBY_EXISTS, tries to finish under another `path` in the same folder. */
int files_upload_finish_as(files *files, const char *path, cubby_wait wait, cubby_error *error);

/* All three steps, from memory. */
int files_write(files *files, const files_target *target, cubby_text bytes, cubby_wait wait,
                cubby_error *error);

#endif
