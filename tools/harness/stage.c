/* Plays a scenario's steps in order. */
#include "tools/harness/stage.h"

#include "sdk/core/file.h"
#include "tools/harness/fault.h"
#include "tools/harness/files.h"
#include "tools/harness/inspect.h"
#include "tools/harness/pattern.h"
#include "tools/harness/recorder.h"
#include "tools/harness/scenario.h"
#include "tools/harness/turn.h"
#include "tools/model/placeholder.h"
#include "tools/model/shape.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

cubby_value *stage_scope(const stage *self) {
    return CUBBY_OBJECT_OF({"turns", cubby_value_copy(self->turns)},
                           {"state", cubby_string(self->hosting.state_dir)});
}

int stage_expect(stage *self, const cubby_value *pattern, const cubby_value *scope,
                 const cubby_value *observed, cubby_error *error) {
    if (self->options->verbose) {
        CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES);
        cubby_json_write_indented(&shown, observed, NULL);
        printf("%s\n", cubby_buffer_text(&shown).data);
    }
    bool matched = true;
    for (size_t i = 0; i < cubby_count(pattern); i++) {
        const char *key = cubby_key_at(pattern, i).data;
        CUBBY_AUTO_VALUE cubby_value *filled = NULL;
        if (placeholders_fill(cubby_at(pattern, i), scope, &filled, error) < 0) {
            cubby_buffer_printf(&self->report, "  %s\n    %s\n", key, error->message);
            matched = false;
        } else if (strcmp(key, "description") != 0) {
            const cubby_value *actual = cubby_get(observed, key);
            matched = pattern_compare(filled, actual, key, &self->report) && matched;
        }
    }
    return matched ? 0 : cubby_fail(error, CUBBY_INVALID, "not as expected");
}

static const char *chat_of(const cubby_value *step) {
    return cubby_get_string(step, "chat", STAGE_DEFAULT_CHAT);
}

/* Gives the step's member `key` with its placeholders filled. */
static int fill_member(const stage *self, const cubby_value *step, const char *key,
                       cubby_value **member, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self);
    CUBBY_AUTO_VALUE cubby_value *one =
        CUBBY_OBJECT_OF({key, cubby_value_ref(cubby_get(step, key))});
    CUBBY_AUTO_VALUE cubby_value *filled = NULL;
    CUBBY_TRY(placeholders_fill(one, scope, &filled, error));
    *member = cubby_value_ref(cubby_get(filled, key));
    return 0;
}

static int step_say(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *one = CUBBY_ARRAY_OF(cubby_value_ref(step));
    return turns_play(self, one, error);
}

static int step_together(stage *self, const cubby_value *step, cubby_error *error) {
    return turns_play(self, cubby_get(step, "together"), error);
}

static int step_run(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *script = NULL;
    CUBBY_AUTO_VALUE cubby_value *observed = NULL;
    CUBBY_TRY(fill_member(self, step, "run", &script, error));
    CUBBY_TRY(inspect_run(self, cubby_get(self->boxes, chat_of(step)), script, &observed, error));
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self);
    CUBBY_AUTO_VALUE cubby_value *pattern = CUBBY_OBJECT_OF({"exit_code", cubby_int(0)});
    cubby_object_merge(pattern, cubby_get(step, "expect"));
    if (stage_expect(self, pattern, scope, observed, error) < 0) {
        cubby_buffer_append_string(&self->report, "  the command gave: ");
        pattern_show(&self->report, observed);
        cubby_buffer_append_string(&self->report, "\n");
        return error->code;
    }
    return 0;
}

static int step_host_file(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = NULL;
    CUBBY_TRY(fill_member(self, step, "host_file", &path, error));
    const char *name = cubby_as_string(path, "");
    if (*name == '/' || strstr(name, "..")) {
        return cubby_fail(error, CUBBY_INVALID, "host_file must be a path within the state folder");
    }
    CUBBY_AUTO_CLOSE int state = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, self->hosting.state_dir, 0700, &state, error));
    if (cubby_get(step, "text")) {
        CUBBY_AUTO_CLOSE int fd =
            openat(state, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0) {
            return cubby_fail_errno(error, "cannot make %s", name);
        }
        CUBBY_TRY(fd_write_all(fd, cubby_get_text(step, "text"), self->options->wait, name, error));
    }
    if (!cubby_get(step, "expect")) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self);
    CUBBY_AUTO_VALUE cubby_value *observed = CUBBY_OBJECT_OF({name, file_observe(state, name)});
    CUBBY_AUTO_VALUE cubby_value *pattern =
        CUBBY_OBJECT_OF({name, cubby_value_ref(cubby_get(step, "expect"))});
    return stage_expect(self, pattern, scope, observed, error);
}

static int step_history(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *messages = NULL;
    CUBBY_TRY(fill_member(self, step, "history", &messages, error));
    for (size_t i = 0; i < cubby_count(messages); i++) {
        CUBBY_TRY(host_add_history(self->host, chat_of(step), cubby_at(messages, i), error));
    }
    return 0;
}

static int step_state(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *state = NULL;
    CUBBY_TRY(fill_member(self, step, "state", &state, error));
    for (size_t i = 0; i < cubby_count(state); i++) {
        CUBBY_TRY(host_set_state(self->host, chat_of(step), cubby_key_at(state, i).data,
                                 cubby_at(state, i), error));
    }
    return 0;
}

static int step_check(stage *self, const cubby_value *step, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self);
    if (cubby_get_path(step, "check.boxes")) {
        cubby_value *boxes = NULL;
        CUBBY_TRY(inspect_boxes(self, &boxes, error));
        cubby_object_set_take(scope, "boxes", boxes);
    }
    return stage_expect(self, cubby_get(step, "check"), scope, scope, error);
}

static int step_restart(stage *self, const cubby_value *step, cubby_error *error) {
    (void)step;
    host_close(CUBBY_MOVE(self->host));
    CUBBY_TRY(host_open(&self->hosting, &self->host, error));
    cubby_value_clear(&self->manifest);
    return host_wait_plugin(self->host, self->options->wait, &self->manifest, error);
}

static int step_wait(stage *self, const cubby_value *step, cubby_error *error) {
    return cubby_wait_sleep(self->options->wait, cubby_get_int(step, "wait_ms", 0), "the scenario",
                            error);
}

static int play_step(const cubby_value *step, stage *self, cubby_error *error) {
    static const struct {
        const char *key;
        int (*play)(stage *self, const cubby_value *step, cubby_error *error);
    } kinds[] = {
        {"together", step_together}, {"run", step_run},      {"host_file", step_host_file},
        {"history", step_history},   {"state", step_state},  {"check", step_check},
        {"restart", step_restart},   {"wait_ms", step_wait},
    };
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        if (cubby_get(step, kinds[i].key)) {
            return kinds[i].play(self, step, error);
        }
    }
    return step_say(self, step, error);
}

static int play_steps(stage *self, cubby_error *error) {
    CUBBY_TRY(step_restart(self, NULL, error));
    const cubby_value *steps = cubby_get(self->scenario, "steps");
    for (size_t i = 0; i < cubby_count(steps); i++) {
        const cubby_value *step = cubby_at(steps, i);
        if (play_step(step, self, error) < 0) {
            const char *label =
                cubby_get_string(step, "description", cubby_get_string(step, "say", ""));
            int length = (int)cubby_text_head_chars(cubby_text_of(label), 80).size;
            return *label ? cubby_error_prefix(error, "steps[%zu] (%.*s)", i, length, label)
                          : cubby_error_prefix(error, "steps[%zu]", i);
        }
    }
    return faults_check_applied(cubby_get(self->scenario, "faults"), self->applied, error);
}

/* `boxes` is read by the parser of the flags that it mirrors. */
static int play_with_engine(stage *self, cubby_error *error) {
    const cubby_value *flags = cubby_get(self->scenario, "boxes");
    CUBBY_AUTO_VALUE cubby_value *words = CUBBY_ARRAY_OF(cubby_string("test"));
    for (size_t i = 0; i < cubby_count(flags); i++) {
        const cubby_value *value = cubby_at(flags, i);
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
        cubby_array_push_take(words, cubby_string_printf("--%s", cubby_key_at(flags, i).data));
        if (!cubby_as_bool(value, false)) {
            cubby_array_push_take(
                words, cubby_value_ref(cubby_value_is(value, CUBBY_STRING) ? value : json));
        }
    }
    CUBBY_AUTO_FREE char **argv = calloc(cubby_count(words) + 1, sizeof *argv);
    if (!argv) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < cubby_count(words); i++) {
        argv[i] = (char *)cubby_as_text(cubby_at(words, i)).data;
    }
    engine_settings settings;
    if (!self->options->read_box_flags((int)cubby_count(words), argv, &settings)) {
        return cubby_fail(error, CUBBY_INVALID, "boxes: not valid as box flags");
    }
    settings.state_dir = self->hosting.state_dir;
    self->hosting.engine = &settings;
    int code = play_steps(self, error);
    host_close(CUBBY_MOVE(self->host));
    self->hosting.engine = NULL;
    return code;
}

static int play(stage *self, cubby_error *error) {
    const stage_options *options = self->options;
    CUBBY_TRY(scenario_read(options->path, &self->scenario, error));
    const char *named = cubby_get_string(self->scenario, "plugin", NULL);
    bool is_path =
        named && (strchr(named, '/') || cubby_text_ends_with(cubby_text_of(named), ".so"));
    CUBBY_AUTO_VALUE cubby_value *plugin = is_path ? shape_path_beside(options->path, named)
                                                   : cubby_string(named ? named : options->plugin);
    CUBBY_AUTO_VALUE cubby_value *state = cubby_string_printf("%s/state", options->folder);
    CUBBY_AUTO_VALUE cubby_value *out = cubby_string_printf("%s/out", options->folder);
    if (cubby_value_failed(state) || cubby_value_failed(out) || cubby_value_failed(plugin)) {
        return cubby_fail_memory(error);
    }
    self->hosting = (host_options){.state_dir = cubby_as_text(state).data,
                                   .out_dir = cubby_as_text(out).data,
                                   .plugin = cubby_as_string(plugin, NULL),
                                   .json = options->json,
                                   .observe = recorder_observe,
                                   .intercept = recorder_intercept};
    return play_with_engine(self, error);
}

bool stage_play(const stage_options *options) {
    stage self = {.options = options,
                  .turns = cubby_array(),
                  .boxes = cubby_object(),
                  .applied = cubby_array(),
                  .report = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES)};
    cubby_error error;
    bool passed = play(&self, &error) == 0;
    if (!passed) {
        printf("%s\n%s", error.message, cubby_buffer_text(&self.report).data);
    }
    cubby_value_free(self.scenario);
    cubby_value_free(self.manifest);
    cubby_value_free(self.applied);
    cubby_value_free(self.turns);
    cubby_value_free(self.boxes);
    cubby_buffer_clear(&self.report);
    return passed;
}
