/* The scripted model: which reply comes next, and what its placeholders can name. */
#include "sdk/core/file.h"
#include "tools/model/kind.h"
#include "tools/model/placeholder.h"
#include "tools/model/reply.h"
#include "tools/model/shape.h"

#include <fcntl.h>

typedef struct script {
    model kind;
    cubby_value *replies;
    cubby_value *files;
    pthread_mutex_t lock;
    cubby_value *earlier; /* By run: the ids of the results that its history holds. */
    size_t next;
    int64_t given; /* How often the next reply has been. */
} script;

static cubby_value *results_of_turn(script *self, const model_call *call) {
    const char *run = cubby_get_string(call->facts, "run_id", "");
    CUBBY_LOCK(&self->lock);
    const cubby_value *known = cubby_get(self->earlier, run);
    CUBBY_AUTO_VALUE cubby_value *earlier = known ? cubby_value_ref(known) : NULL;
    placeholder_note_request(call->request, &earlier);
    if (earlier) {
        cubby_object_set_take(self->earlier, run, cubby_value_ref(earlier));
    }
    return placeholder_results(call->request, earlier);
}

static cubby_value *scope_for(script *self, const model_call *call) {
    cubby_value *results = results_of_turn(self, call);
    const cubby_value *last = placeholder_find(results, cubby_text_of("-1"));
    cubby_value *scope =
        CUBBY_OBJECT_OF({"files", cubby_value_ref(self->files)}, {"results", results},
                        {"result", last ? cubby_value_ref(last) : NULL});
    cubby_object_merge(scope, call->facts);
    return scope;
}

static bool applies(const cubby_value *reply, const cubby_value *scope) {
    const cubby_value *when = cubby_get(reply, "when");
    for (size_t i = 0; i < cubby_count(when); i++) {
        if (!cubby_value_equals(placeholder_find(scope, cubby_key_at(when, i)),
                                cubby_at(when, i))) {
            return false;
        }
    }
    return true;
}

static const cubby_value *take_reply(script *self, const cubby_value *scope) {
    CUBBY_LOCK(&self->lock);
    for (; self->next < cubby_count(self->replies); self->next++, self->given = 0) {
        const cubby_value *reply = cubby_at(self->replies, self->next);
        const cubby_value *repeat = cubby_get(reply, "repeat");
        bool left = cubby_as_bool(repeat, false) || self->given < cubby_as_int(repeat, 1);
        if (left && applies(reply, scope)) {
            self->given++;
            return reply;
        }
    }
    return NULL;
}

static int script_stream(model *kind, const model_call *call, model_sink sink, void *user,
                         cubby_error *error) {
    script *self = (script *)kind;
    CUBBY_AUTO_VALUE cubby_value *scope = scope_for(self, call);
    const cubby_value *reply = take_reply(self, scope);
    if (!reply) {
        return cubby_fail(error, CUBBY_INVALID, "the model's script has no reply left (it had %zu)",
                          cubby_count(self->replies));
    }
    CUBBY_AUTO_VALUE cubby_value *filled = NULL;
    cubby_error why;
    if (placeholders_fill(reply, scope, &filled, &why) < 0) {
        return cubby_fail(error, why.code, "in the model's script, %s", why.message);
    }
    return reply_play(filled, call, sink, user, error);
}

static void script_close(model *kind) {
    script *self = (script *)kind;
    pthread_mutex_destroy(&self->lock);
    cubby_value_free(self->replies);
    cubby_value_free(self->files);
    cubby_value_free(self->earlier);
    free(self);
}

static int script_open(const cubby_value *replies, const cubby_value *files, model **opened,
                       cubby_error *error) {
    script *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (script){.kind = {script_stream, script_close},
                     .replies = cubby_value_ref(replies),
                     .files = cubby_value_ref(files),
                     .earlier = cubby_object(),
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    *opened = &self->kind;
    return 0;
}

int model_open_replies(const cubby_value *replies, model **opened, cubby_error *error) {
    CUBBY_TRY(field_check(replies, &(field){"replies", FIELD_ANY, .each = &reply_field}, error));
    return script_open(replies, NULL, opened, error);
}

static int read_files(const char *path, const cubby_value *names, cubby_value *files,
                      cubby_error *error) {
    for (size_t i = 0; i < cubby_count(names); i++) {
        CUBBY_AUTO_VALUE cubby_value *beside =
            shape_path_beside(path, cubby_as_string(cubby_at(names, i), ""));
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        CUBBY_TRY(file_read(AT_FDCWD, cubby_as_string(beside, ""), &text, error));
        cubby_object_set_text_take(
            files, cubby_key_at(names, i),
            cubby_string_text(cubby_text_skip_bom(cubby_buffer_text(&text))));
    }
    return 0;
}

static const field script_fields[] = {
    {"version", SHAPE_COUNT},
    {"files", FIELD_OBJECT, FIELD_EACH(FIELD_ANY_STRING)},
    {"replies", FIELD_ARRAY | FIELD_REQUIRED, .each = &reply_field},
    {0},
};

int model_open_script(const char *path, model **opened, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *document = NULL;
    CUBBY_AUTO_VALUE cubby_value *files = cubby_object();
    CUBBY_TRY(file_read_json(path, &document, error));
    if (fields_check_format(document, "version", SHAPE_VERSION, error) < 0 ||
        fields_check(document, script_fields, FIELDS_DESCRIBED, error) < 0 ||
        read_files(path, cubby_get(document, "files"), files, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    return script_open(cubby_get(document, "replies"), files, opened, error);
}
