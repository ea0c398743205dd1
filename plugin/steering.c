/* Takes the messages that arrive during a run, and adds them to its context. */
#include "plugin/steering.h"

#include "plugin/box/attachments.h"
#include "plugin/context/input.h"

void steering_add(struct steering *steering, const cubby_value *input,
                  const cubby_value *attachments) {
    const cubby_value *guidance = cubby_get(steering->box->guidance, "sandbox_instructions");
    context_add_pinned_take(steering->context, input_message(input, attachments, guidance));
}

bool steering_pull(struct steering *steering) {
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_steering();
    CUBBY_AUTO_VALUE cubby_value *items = NULL;
    link_call(steering->box->link, &request, &items, NULL);
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i), *input = cubby_get(item, "input");
        box_admit(steering->box, cubby_get_path(item, "actor.actor_id"));
        CUBBY_AUTO_VALUE cubby_value *attachments = attachments_store(steering->box, input);
        steering_add(steering, input, attachments);
    }
    return cubby_count(items) > 0;
}
