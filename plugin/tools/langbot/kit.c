/* The programs travel as variables, which no list of processes shows. Their folder is named for
 * their text, and is in the home folder if it can be, since that outlasts a stop of Cubby's box. */
#include "plugin/tools/langbot/kit.h"

#include <cubby/encoding.h>
#include <stdio.h>

extern const char kit_console[], kit_jobs[], kit_keeper[], kit_screen[], kit_sessions[],
    kit_kernel[], kit_file_editor[], kit_sitecustomize[], kit_cubby_plots[], kit_shell[];

static const char *const FILES[][2] = {
    {"console.py", kit_console},
    {"jobs.py", kit_jobs},
    {"keeper.py", kit_keeper},
    {"screen.py", kit_screen},
    {"sessions.py", kit_sessions},
    {"kernel.py", kit_kernel},
    {"file_editor.py", kit_file_editor},
    {"shell.sh", kit_shell},
    {"site/sitecustomize.py", kit_sitecustomize},
    {"site/cubby_plots.py", kit_cubby_plots},
};

/* Cubby's own boxes have the plots already. */
static const char USE[] =
    "case $PYTHONPATH in *cubby/python*) ;;\n"
    "  *) export PYTHONPATH=\"$cubby_kit/site${PYTHONPATH:+:$PYTHONPATH}\" ;; esac\n";

static void append_installation(cubby_buffer *script, cubby_value *parameters) {
    cubby_value *env = cubby_object();
    cubby_object_merge(env, cubby_get(parameters, "env"));
    cubby_buffer_append_string(
        script, "[ \"$cubby_live\" ] || [ -d \"$cubby_kit\" ] || (PATH=/usr/bin:/bin:$PATH\n"
                "  mkdir -p \"${cubby_kit%/*}\" && cd \"${cubby_kit%/*}\" &&\n"
                "  rm -rf cubby-tools-* && draft=$(mktemp -d cubby-XXXXXX) &&\n"
                "  mkdir $draft/site &&\n");
    for (size_t i = 0; i < CUBBY_COUNT(FILES); i++) {
        char name[32];
        snprintf(name, sizeof name, "CUBBY_KIT_%zu", i);
        cubby_object_set_take(env, name, cubby_string(FILES[i][1]));
        cubby_buffer_printf(script, "  printf %%s \"$%s\" >$draft/%s &&\n", name, FILES[i][0]);
    }
    cubby_buffer_append_string(script, "  mv $draft \"$cubby_kit\" || rm -rf $draft) 2>/dev/null\n"
                                       "unset");
    for (size_t i = 0; i < CUBBY_COUNT(FILES); i++) {
        cubby_buffer_printf(script, " CUBBY_KIT_%zu", i);
    }
    cubby_buffer_append_string(script, "\n");
    cubby_object_set_take(parameters, "env", env);
}

void langbot_kit_append(cubby_buffer *script, cubby_value *parameters, bool *sent) {
    CUBBY_AUTO_BUFFER cubby_buffer all = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < CUBBY_COUNT(FILES); i++) {
        cubby_buffer_append_string(&all, FILES[i][1]);
    }
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_buffer_text(&all));
    cubby_buffer_printf(script,
                        "cubby_kit=$HOME; [ -w \"$HOME\" ] || cubby_kit=${TMPDIR:-/tmp}\n"
                        "cubby_kit=$cubby_kit/.cache/cubby-tools-%.8s\n",
                        digest);
    if (!*sent) {
        append_installation(script, parameters);
        *sent = true;
    }
    cubby_buffer_append_string(script, USE);
}
