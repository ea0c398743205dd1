/* Serves a call of the agent's own tools, or has the host do it, and announces how that went. */
#include "plugin/tools/job.h"

#include "plugin/sight/sight.h"
#include "plugin/tools/arguments.h"
#include "plugin/tools/langbot/charset.h"
#include "plugin/tools/langbot/files.h"
#include "plugin/tools/order.h"
#include "plugin/tools/shelf.h"

#include <string.h>

#define MAX_ERROR_CHARS 20000

/* For a slow download, or a tool of the host's own, which it gives up on by itself. */
#define TIMED_BY_HOST_MS ((int64_t)86400 * 1000)

void job_init(struct job *job, const struct toolbox *toolbox, const cubby_value *call) {
    job->call = call;
    job->name = cubby_as_string(cubby_get_path(call, "function.name"), "");
    job->tool = cubby_get(toolbox->catalog.by_name, job->name);
    job->in_box = cubby_get_bool(job->tool, "in_box", false);
    job->alone = toolbox->box->settings->serial || !tool_only_looks(job->name);
    cubby_error error = {0};
    int status =
        arguments_parse(call, cubby_get(job->tool, "parameters"), &job->parameters, &error);
    if (!job->tool) {
        job->refusal = catalog_refusal(&toolbox->catalog, job->name);
    } else if (status < 0) {
        job->refusal = cubby_string(error.message);
    }
    job->only_waits = job->in_box && commands_only_waits(job->name, job->parameters);
}

void job_clear(struct job *job) {
    cubby_value_clear(&job->parameters);
    cubby_value_clear(&job->refusal);
    cubby_value_clear(&job->sent);
    cubby_request_clear(&job->request);
    result_clear(&job->result);
}

static void job_shape(struct job *job, struct toolbox *toolbox, const cubby_value *given,
                      size_t max_chars) {
    job->result = result_shape(given, max_chars, job->in_box, kept_next_number(&toolbox->kept));
    if (job->result.whole) {
        kept_add(&toolbox->kept, job->result.whole);
        catalog_add_take(&toolbox->catalog, kept_tool());
    }
}

static void job_fail(struct job *job, struct toolbox *toolbox, cubby_text why) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("Error: %s", why.data);
    job_shape(job, toolbox, text, MAX_ERROR_CHARS);
    CUBBY_AUTO_VALUE cubby_value *error =
        cubby_string_text(cubby_text_head_chars(why, MAX_ERROR_CHARS));
    output_call_completed(toolbox->output, job->call, NULL, error);
}

static void job_succeed(struct job *job, struct toolbox *toolbox, const cubby_value *given,
                        size_t max_chars) {
    const char *folder = cubby_get_string(given, "directory", "/workspace");
    toolbox->exports->elsewhere |= job->in_box && strcmp(folder, "/workspace") != 0;
    CUBBY_AUTO_VALUE cubby_value *seen =
        job->in_box ? sight_result(&toolbox->sandbox, job->sent, given, max_chars) : NULL;
    given = seen ? seen : given;
    job_shape(job, toolbox, given, max_chars);
    output_call_completed(toolbox->output, job->call, job->result.event, NULL);
}

static void job_export(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_BUFFER cubby_buffer refusal = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *receipt =
        exports_call(toolbox->exports, &toolbox->sandbox, job->parameters, &refusal);
    if (!receipt) {
        job_fail(job, toolbox, cubby_buffer_text(&refusal));
        return;
    }
    /* Never cut: a model that cannot read "accepted" sends the files again. */
    job_succeed(job, toolbox, receipt, SIZE_MAX);
}

static void job_read_kept(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_VALUE cubby_value *part = NULL;
    cubby_error error = {0};
    if (kept_read(&toolbox->kept, job->parameters, job->max_chars, &part, &error) < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else {
        job_succeed(job, toolbox, part, SIZE_MAX);
    }
}

static void job_take_notes(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_VALUE cubby_value *account = NULL;
    cubby_error error = {0};
    if (notes_call(&toolbox->notes, job->parameters, &account, &error) < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else {
        job_succeed(job, toolbox, account, SIZE_MAX);
    }
}

static void job_command(struct job *job, struct toolbox *toolbox, const cubby_value *parameters) {
    CUBBY_AUTO_BUFFER cubby_buffer why = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *given =
        commands_call(&toolbox->running, job->name, parameters, &why);
    job->goes_on = command_goes_on(given);
    if (given) {
        job_succeed(job, toolbox, given, job->max_chars);
    } else {
        job_fail(job, toolbox, cubby_buffer_text(&why));
    }
    commands_offer_wait(&toolbox->running, &toolbox->catalog);
}

static bool is_langbot_tool(const struct job *job, const struct toolbox *toolbox) {
    return job->in_box && box_is_in_langbot(toolbox->box);
}

/* Gives true if the job is over, because LangBot's tool would have mistaken the file's charset. */
static bool job_take_over(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    cubby_error error = {0};
    int status = langbot_charset_call(&toolbox->sandbox, job->name, job->sent, job->max_chars,
                                      &given, &error);
    if (status < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else if (status > 0) {
        job_succeed(job, toolbox, given, job->max_chars);
    }
    return status != 0;
}

bool job_start(struct job *job, struct toolbox *toolbox) {
    output_call_started(toolbox->output, job->call, job->parameters);
    if (job->refusal) {
        job_fail(job, toolbox, cubby_as_text(job->refusal));
        return false;
    }
    if (strcmp(job->name, EXPORT_TOOL) == 0) {
        job_export(job, toolbox);
        return false;
    }
    if (strcmp(job->name, KEPT_TOOL) == 0) {
        job_read_kept(job, toolbox);
        return false;
    }
    if (strcmp(job->name, SHELF_TOOL) == 0 && toolbox->catalog.shelf) {
        CUBBY_AUTO_VALUE cubby_value *found = shelf_find(&toolbox->catalog, job->parameters);
        job_succeed(job, toolbox, found, SIZE_MAX);
        return false;
    }
    if (strcmp(job->name, NOTES_TOOL) == 0 && toolbox->notes.offered) {
        job_take_notes(job, toolbox);
        return false;
    }
    CUBBY_AUTO_VALUE cubby_value *checked = NULL;
    cubby_error error = {0};
    if (job->in_box &&
        box_prepare_call(toolbox->box, job->name, job->parameters, &checked, &error) < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
        return false;
    }
    job->sent = cubby_value_ref(checked ? checked : job->parameters);
    if (job->in_box && commands_serve(job->name)) {
        job_command(job, toolbox, checked);
        return false;
    }
    if (is_langbot_tool(job, toolbox) && job_take_over(job, toolbox)) {
        return false;
    }
    struct link *link = toolbox->box->link;
    const cubby_value *grant = cubby_get(job->tool, "grant");
    /* Such a tool may leave files in the box. Without one it still runs, and says so. */
    if (cubby_get_bool(grant, "uses_box", false) && toolbox->box->needed &&
        box_prepare(toolbox->box, &error) < 0 && link_check_stop(link, &error) < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
        return false;
    }
    job->request = cubby_request_tool(job->name, job->sent);
    if ((job->in_box && strcmp(job->name, BOX_CHAT_FILE_TOOL) == 0) ||
        cubby_text_equals(cubby_get_text(grant, "tool_type"), "host")) {
        job->request.timeout_ms = TIMED_BY_HOST_MS;
    }
    link_send(link, &job->request);
    return true;
}

/* Makes up for what LangBot's sandbox tools lack. Gives the call's status after that. */
static int job_mend(struct job *job, struct toolbox *toolbox, int status, cubby_value **given,
                    cubby_error *error) {
    if (status < 0) {
        status = sandbox_recover(&toolbox->sandbox, job->name, job->sent, given, error);
    }
    cubby_value *better = langbot_files_mend(*given);
    if (better) {
        cubby_value_free(*given);
        *given = better;
    }
    return better ? 0 : status;
}

void job_finish(struct job *job, struct toolbox *toolbox, const cubby_error *stop) {
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    cubby_error error = {0};
    int status = cubby_request_finish(&job->request, cubby_wait_for(0), &given, &error);
    cubby_error first = error;
    if (!stop && is_langbot_tool(job, toolbox)) {
        status = job_mend(job, toolbox, status, &given, &error);
    }
    if (status == 0) {
        job_succeed(job, toolbox, given, job->max_chars);
    } else if (stop && status != CUBBY_REMOTE) {
        cubby_fail(&error, CUBBY_CANCELLED, "cancelled: %s", stop->message);
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else if (strcmp(error.message, first.message) != 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else {
        job_fail(job, toolbox, link_refusal(&job->request, &error));
    }
    cubby_request_clear(&job->request);
}
