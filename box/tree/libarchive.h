/* libarchive, loaded on first use. It brings libxml2, ICU and the C++ runtime with it, which would
 * slow every start of `cubby`, and few commands touch a tarball. */
#ifndef BOX_TREE_LIBARCHIVE_H
#define BOX_TREE_LIBARCHIVE_H

#include <archive.h>
#include <archive_entry.h>
#include <cubby/error.h>

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X)                                                                   \
    X(free) X(error_string)                                                                       \
    X(read_new) X(read_support_filter_all) X(read_support_format_tar) X(read_open_fd)             \
    X(read_next_header) X(read_data) X(read_extract2)                                             \
    X(write_new) X(write_set_format_pax_restricted) X(write_set_options) X(write_open_fd)         \
    X(write_header) X(write_data) X(write_finish_entry) X(write_close)                            \
    X(write_disk_new) X(write_disk_set_options)                                                   \
    X(entry_new) X(entry_free) X(entry_pathname) X(entry_copy_pathname) X(entry_hardlink)         \
    X(entry_copy_symlink) X(entry_copy_stat) X(entry_unset_atime) X(entry_unset_ctime)            \
    X(entry_filetype) X(entry_perm) X(entry_set_perm) X(entry_uid) X(entry_set_uid)               \
    X(entry_set_gid) X(entry_sparse_add_entry)                                                    \
    X(entry_rdev) X(entry_xattr_count) X(entry_xattr_clear) X(entry_xattr_add_entry)              \
    X(entry_size) X(entry_linkresolver_new) X(entry_linkresolver_free) X(entry_linkify)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBARCHIVE_MEMBER(name) __typeof__(archive_##name) *name;
typedef struct libarchive_functions {
    LIBARCHIVE_FUNCTIONS(LIBARCHIVE_MEMBER)
    __typeof__(archive_errno) *error_number; /* `errno` is a macro. */
} libarchive_functions;

/* libarchive.read_new() is archive_read_new(), once libarchive_load() has succeeded. */
extern libarchive_functions libarchive;

/* Loads the library, once. Any thread. */
int libarchive_load(cubby_error *error);

/* Fails with `what` and the archive's last error. */
int libarchive_fail(struct archive *archive, const char *what, cubby_error *error);

/* For CUBBY_CLEANUP. */
void libarchive_clear(struct archive **archive);
void libarchive_entry_clear(struct archive_entry **entry);

#endif
