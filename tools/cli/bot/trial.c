/* A finding is printed as it is made, since the next may take a minute. */
#include "tools/cli/bot/trial.h"

#include "tools/admin/doctor/checkup.h"
#include "tools/admin/doctor/finding.h"

#include <stdio.h>

#define PLATFORM_TIMEOUT_MS 30000
#define BOXES_TIMEOUT_MS 60000
#define MODEL_TIMEOUT_MS 180000 /* A local server may have to load the model first. */

void trial_note_take(cubby_value *findings, const char *name, const char *status,
                     cubby_value *detail) {
    finding_add_take(findings, name, status, detail, NULL);
    finding_print(cubby_at(findings, cubby_count(findings) - 1));
    (void)fflush(stdout);
}

void trial_platforms(const bot_config *config, cubby_value *findings) {
    for (size_t at = 0; at < config->host.account_count; at++) {
        const host_account *account = &config->accounts[at];
        CUBBY_AUTO_VALUE cubby_value *report = NULL;
        cubby_error error;
        if (config->types[at]->check(account->user, &report, cubby_wait_for(PLATFORM_TIMEOUT_MS),
                                     &error) < 0) {
            trial_note_take(findings, account->name, "failed", cubby_string(error.message));
            continue;
        }
        trial_note_take(findings, account->name, "ok",
                        cubby_string_printf("the bot is %s (%s)",
                                            cubby_get_text(report, "name").data,
                                            cubby_get_text(report, "id").data));
        const cubby_value *notes = cubby_get(report, "notes");
        for (size_t i = 0; i < cubby_count(notes); i++) {
            trial_note_take(findings, account->name, "note", cubby_value_ref(cubby_at(notes, i)));
        }
    }
}

void trial_extensions(const bot_config *config, cubby_value *findings) {
    for (size_t at = 0; at < config->host.extensions.count; at++) {
        const host_extension *each = &config->host.extensions.items[at];
        CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
        if (each->type->check) {
            each->type->check(each->user, found);
        }
        for (size_t i = 0; i < cubby_count(found); i++) {
            const cubby_value *one = cubby_at(found, i);
            trial_note_take(findings, cubby_get_string(one, "name", ""),
                            cubby_get_string(one, "status", ""),
                            cubby_value_ref(cubby_get(one, "detail")));
        }
    }
}

/* It offers a tool, so that a model which takes none fails now and not in a chat. */
static cubby_value *small_request(void) {
    cubby_value *text = CUBBY_OBJECT_OF({"type", cubby_string("string")});
    cubby_value *tool = CUBBY_OBJECT_OF(
        {"name", cubby_string("note")}, {"description", cubby_string("Keeps a note.")},
        {"parameters", CUBBY_OBJECT_OF({"type", cubby_string("object")},
                                       {"properties", CUBBY_OBJECT_OF({"text", text})})});
    cubby_value *message = CUBBY_OBJECT_OF({"role", cubby_string("user")},
                                           {"content", cubby_string("Reply with the word OK.")});
    return CUBBY_OBJECT_OF({"messages", CUBBY_ARRAY_OF(message)}, {"funcs", CUBBY_ARRAY_OF(tool)});
}

void trial_models(const bot_config *config, cubby_value *findings) {
    CUBBY_AUTO_VALUE cubby_value *request = small_request();
    for (size_t i = 0; i < config->models.count; i++) {
        const host_model *each = &config->models.items[i];
        model_call call = {request, .wait = cubby_wait_for(MODEL_TIMEOUT_MS)};
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        cubby_error error;
        bool answers = model_invoke(each->model, &call, &reply, &error) == 0;
        trial_note_take(findings, "model", answers ? "ok" : "failed",
                        answers ? cubby_string_printf("%s answers", each->id)
                                : cubby_string_printf("%s: %s", each->id, error.message));
    }
}

static int ask_service(const host_options *host, cubby_error *error) {
    cubby_wait wait = cubby_wait_for(BOXES_TIMEOUT_MS);
    AUTO_CLIENT client *boxes = NULL;
    int code = client_open(&(client_options){host->box_url, host->box_token}, wait, &boxes, error);
    if (code == CUBBY_DENIED) {
        return cubby_fail(error, code, "the box service refused the `token` under `boxes`");
    }
    CUBBY_TRY(code);
    return client_check_boxes(boxes, wait, error);
}

void trial_boxes(const bot_config *config, cubby_value *findings) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    cubby_error error;
    if ((config->host.box_url ? ask_service(&config->host, &error)
                              : checkup_run(&config->engine, &found, &error)) < 0) {
        trial_note_take(findings, "boxes", "failed", cubby_string(error.message));
    } else if (config->host.box_url) {
        trial_note_take(findings, "boxes", "ok", cubby_string("the box service can start a box"));
    }
    for (size_t i = 0; i < cubby_count(found); i++) {
        finding_print(cubby_at(found, i));
        cubby_array_push_take(findings, cubby_value_ref(cubby_at(found, i)));
    }
}
