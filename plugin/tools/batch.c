/* Starts tool calls in the model's order, and gathers their results. Only calls that change nothing
 * overlap. */
#include "plugin/tools/batch.h"

#include "plugin/context/message.h"
#include "plugin/tools/arguments.h"
#include "plugin/tools/langbot/charset.h"
#include "plugin/tools/langbot/exec.h"
#include "plugin/tools/langbot/files.h"
#include "plugin/tools/order.h"
#include "plugin/tools/result.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_SAME_FAILURES 5
#define MAX_ERROR_CHARS 20000
#define MIN_RESULT_CHARS 2000

struct job {
    const cubby_value *call;
    const cubby_value *tool; /* From the catalog; NULL if it is not offered. */
    const char *name;
    cubby_value *parameters, *refusal; /* One or the other, before it starts. */
    bool in_box, alone;
    size_t max_chars;
    cubby_value *sent,
        *output_folder; /* The parameters as the host got them; see langbot/exec.h. */
    cubby_request request;
    struct result result;
    char failure[CUBBY_SHA256_HEX_SIZE]; /* A digest of the call and how it failed, or empty. */
};

void toolbox_clear(struct toolbox *toolbox) {
    catalog_clear(&toolbox->catalog);
    kept_clear(&toolbox->kept);
    cubby_value_clear(&toolbox->failures);
}

void toolbox_attach_answer(struct toolbox *toolbox, cubby_text answer) {
    toolbox->sandbox.box = toolbox->box;
    exports_text(toolbox->exports, &toolbox->sandbox, "answer.md", answer);
}

void batch_clear(struct batch *batch) {
    cubby_value_clear(&batch->messages);
    cubby_value_clear(&batch->images);
}

/* A round's results leave half of the budget, even at a token for each character. Otherwise they
 * would be shortened to fit the request, with no way to the rest. */
static size_t result_limit(const struct box *box, size_t calls) {
    int64_t share = settings_input_tokens(box->settings, box->link->context) / 2 / (int64_t)calls;
    int64_t limit = box->settings->max_result_chars;
    share = share == 0 ? limit : share < MIN_RESULT_CHARS ? MIN_RESULT_CHARS : share;
    return (size_t)(share < limit ? share : limit);
}

static void job_init(struct job *job, const struct toolbox *toolbox, const cubby_value *call) {
    job->call = call;
    job->name = cubby_as_string(cubby_get_path(call, "function.name"), "");
    job->tool = cubby_get(toolbox->catalog.by_name, job->name);
    job->in_box = cubby_get_bool(job->tool, "in_box", false);
    job->alone = toolbox->box->settings->serial || !tool_only_looks(job->name);
    cubby_error error = {0};
    int status =
        arguments_parse(call, cubby_get(job->tool, "parameters"), &job->parameters, &error);
    if (!job->tool) {
        job->refusal = cubby_string_printf("the tool %s is not available in this run", job->name);
    } else if (status < 0) {
        job->refusal = cubby_string(error.message);
    }
}

static void job_clear(struct job *job) {
    cubby_value_clear(&job->parameters);
    cubby_value_clear(&job->refusal);
    cubby_value_clear(&job->sent);
    cubby_value_clear(&job->output_folder);
    cubby_request_clear(&job->request);
    result_clear(&job->result);
}

static void note_failure_take(struct job *job, cubby_value *how) {
    CUBBY_AUTO_VALUE cubby_value *facts =
        CUBBY_ARRAY_OF(cubby_string(job->name), cubby_value_ref(job->parameters), how);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(facts);
    cubby_sha256_hex(job->failure, cubby_as_text(json));
}

static void job_shape(struct job *job, struct toolbox *toolbox, const cubby_value *given,
                      size_t max_chars, const cubby_value *guidance) {
    job->result = result_shape(given, max_chars, guidance, kept_next_number(&toolbox->kept));
    if (job->result.whole) {
        kept_add(&toolbox->kept, job->result.whole);
        catalog_add_take(&toolbox->catalog, kept_tool());
    }
}

static void job_fail(struct job *job, struct toolbox *toolbox, cubby_text why) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf("Error: %s", why.data);
    job_shape(job, toolbox, text, MAX_ERROR_CHARS, NULL);
    CUBBY_AUTO_VALUE cubby_value *error =
        cubby_string_text(cubby_text_head_chars(why, MAX_ERROR_CHARS));
    note_failure_take(job, cubby_value_ref(error));
    output_call_completed(toolbox->output, job->call, NULL, error);
}

static void job_succeed(struct job *job, struct toolbox *toolbox, const cubby_value *given,
                        size_t max_chars) {
    job_shape(job, toolbox, given, max_chars, job->in_box ? toolbox->box->guidance : NULL);
    /* Sandbox tools report most failures in their result. A notice may name a new file each time.
     */
    if (!cubby_get_bool(given, "ok", true)) {
        cubby_value *how = cubby_value_copy(given);
        cubby_object_remove(how, "duration_ms");
        cubby_object_remove(how, "notice");
        note_failure_take(job, how);
    }
    output_call_completed(toolbox->output, job->call, job->result.event, NULL);
}

static void job_export(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_BUFFER cubby_buffer refusal = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    size_t before = cubby_count(toolbox->exports->ids);
    CUBBY_AUTO_VALUE cubby_value *receipt =
        exports_call(toolbox->exports, &toolbox->sandbox, job->parameters, &refusal);
    if (!receipt) {
        job_fail(job, toolbox, cubby_buffer_text(&refusal));
        return;
    }
    /* Never cut: a model that cannot read "accepted" sends the files again. */
    job_succeed(job, toolbox, receipt, SIZE_MAX);
    if (cubby_count(toolbox->exports->ids) == before) {
        note_failure_take(job, cubby_string("nothing new"));
    }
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

static bool is_langbot_tool(const struct job *job, const struct toolbox *toolbox) {
    return job->in_box && box_is_in_langbot(toolbox->box);
}

/* Gives true if the job is over, because LangBot's tool would have mistaken the file's charset. */
static bool job_take_over(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    cubby_error error = {0};
    int status = langbot_charset_call(&toolbox->sandbox, job->name, job->parameters, job->max_chars,
                                      &given, &error);
    if (status < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else if (status > 0) {
        job_succeed(job, toolbox, given, job->max_chars);
    }
    return status != 0;
}

/* Gives true if the job now waits for the host, and false if it is over. */
static bool job_start(struct job *job, struct toolbox *toolbox) {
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
    CUBBY_AUTO_VALUE cubby_value *checked = NULL;
    cubby_error error = {0};
    if (job->in_box &&
        box_prepare_call(toolbox->box, job->name, job->parameters, &checked, &error) < 0) {
        job_fail(job, toolbox, cubby_text_of(error.message));
        return false;
    }
    if (is_langbot_tool(job, toolbox) && job_take_over(job, toolbox)) {
        return false;
    }
    struct link *link = toolbox->box->link;
    job->sent = is_langbot_tool(job, toolbox) && strcmp(job->name, "exec") == 0
                    ? langbot_exec_wrap(job->parameters, &link->zone, &job->output_folder)
                    : cubby_value_ref(checked ? checked : job->parameters);
    job->request = cubby_request_tool(job->name, job->sent);
    link_send(link, &job->request);
    return true;
}

/* Makes up for what LangBot's sandbox tools lack. Gives the call's status after that. */
static int job_mend(struct job *job, struct toolbox *toolbox, int status, cubby_value **given,
                    cubby_error *error) {
    if (status < 0) {
        status = sandbox_recover(&toolbox->sandbox, job->name, job->sent, given, error);
    }
    cubby_value *better = NULL;
    if (status == 0 && job->output_folder) {
        better = langbot_exec_result(*given, job->output_folder);
    } else if (status == 0 || status == CUBBY_REMOTE) {
        better =
            langbot_files_mend(&toolbox->sandbox, job->name, job->sent, *given, job->max_chars);
    }
    if (better) {
        cubby_value_free(*given);
        *given = better;
    }
    return better ? 0 : status;
}

/* Takes the reply if it has come. With `stop`, one that has not is given up for that reason. */
static void job_finish(struct job *job, struct toolbox *toolbox, const cubby_error *stop) {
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

static int check_going(struct toolbox *toolbox, cubby_error *error) {
    const cubby_error *fatal = &toolbox->exports->fatal;
    return fatal->code ? cubby_fail(error, fatal->code, "%s", fatal->message)
                       : link_check_stop(toolbox->box->link, error);
}

static bool may_start(const struct job *job, struct job *const *waiting, size_t busy) {
    return busy == 0 || (busy < LINK_MAX_CALLS && !job->alone && !waiting[0]->alone);
}

/* Runs until every job is over or the run must stop, and leaves unfinished ones in `waiting`. */
static int run_jobs(struct job *jobs, size_t count, struct job **waiting, struct toolbox *toolbox,
                    cubby_error *error) {
    size_t next = 0, busy = 0;
    while (next < count || busy > 0) {
        CUBBY_TRY(check_going(toolbox, error));
        if (next < count && may_start(&jobs[next], waiting, busy)) {
            struct job *job = &jobs[next++];
            if (job_start(job, toolbox)) {
                waiting[busy++] = job;
            }
            continue;
        }
        cubby_request *requests[LINK_MAX_CALLS];
        for (size_t i = 0; i < busy; i++) {
            requests[i] = &waiting[i]->request;
        }
        size_t ready = 0;
        CUBBY_TRY(link_wait(toolbox->box->link, requests, busy, CUBBY_NEVER, &ready, error));
        job_finish(waiting[ready], toolbox, NULL);
        waiting[ready] = waiting[--busy];
        waiting[busy] = NULL;
    }
    return check_going(toolbox, error);
}

/* A failure is in a row while every batch repeats it and nothing succeeds. */
static bool is_stuck(struct toolbox *toolbox, const struct job *jobs, size_t count) {
    CUBBY_AUTO_VALUE cubby_value *before = toolbox->failures;
    toolbox->failures = cubby_object();
    bool stuck = false;
    for (size_t i = 0; i < count; i++) {
        const char *failure = jobs[i].failure;
        if (!*failure) {
            cubby_value_clear(&toolbox->failures);
            return false;
        }
        int64_t times =
            1 + cubby_get_int(toolbox->failures, failure, cubby_get_int(before, failure, 0));
        cubby_object_set_take(toolbox->failures, failure, cubby_int(times));
        stuck |= times >= MAX_SAME_FAILURES;
    }
    return stuck;
}

static cubby_value *replayed_answer(const cubby_value *answer, const struct job *jobs,
                                    size_t count) {
    cubby_value *message = cubby_value_copy(answer), *calls = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(calls, arguments_replay(jobs[i].call, jobs[i].parameters));
    }
    cubby_object_set_take(message, "tool_calls", calls);
    cubby_object_set_take(message, "content",
                          text_without_thinking(cubby_get_text(answer, "content")));
    return message;
}

static void gather(struct batch *batch, const struct job *jobs, size_t count) {
    batch->terminates = true;
    for (size_t i = 0; i < count; i++) {
        const struct result *result = &jobs[i].result;
        cubby_value *message = message_new_take("tool", cubby_value_ref(result->text));
        cubby_object_set_take(message, "tool_call_id",
                              cubby_value_ref(cubby_get(jobs[i].call, "id")));
        cubby_array_push_take(batch->messages, message);
        list_extend(batch->images, result->images);
        batch->terminates &= result->terminate;
    }
}

int batch_run(struct batch *batch, struct toolbox *toolbox, const cubby_value *answer,
              cubby_error *error) {
    const cubby_value *calls = cubby_get(answer, "tool_calls");
    size_t count = cubby_count(calls);
    CUBBY_AUTO_FREE struct job *jobs = calloc(count, sizeof *jobs);
    if (!jobs) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        job_init(&jobs[i], toolbox, cubby_at(calls, i));
        jobs[i].max_chars = result_limit(toolbox->box, count);
    }
    toolbox->sandbox.box = toolbox->box;
    *batch = (struct batch){CUBBY_ARRAY_OF(replayed_answer(answer, jobs, count)), cubby_array()};
    output_end_turn(toolbox->output, cubby_get(cubby_at(batch->messages, 0), "tool_calls"));

    struct job *waiting[LINK_MAX_CALLS] = {0};
    int status = run_jobs(jobs, count, waiting, toolbox, error);
    for (size_t i = 0; i < LINK_MAX_CALLS && waiting[i]; i++) {
        job_finish(waiting[i], toolbox, error);
    }
    if (status == 0) {
        gather(batch, jobs, count);
        batch->stuck = is_stuck(toolbox, jobs, count);
    }
    for (size_t i = 0; i < count; i++) {
        job_clear(&jobs[i]);
    }
    return status;
}
