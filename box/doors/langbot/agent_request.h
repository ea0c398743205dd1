/* What Cubby's agent asks of the door. LangBot passes on nothing of a plugin's but commands, so a
 * request is JSON in a command's variable CUBBY_AGENT_REQUEST. The command is not run, and its
 * output is the answer. Every request also claims the attachments of the run that the command
 * names, and every answer has `own_workspace`: whether no other chat sees this one's files.
 *
 *   {chat, plain_key, inherits, evidence?}   names the box's chat: see chats.h and inheritance.h
 *   {draft}                                  gives {draft}, the path of a copy: see drafts.h
 *
 * The first may also have {title, member, run_id, sender, sender_name}, for an operator to read.
 *
 * A model can set that variable too. It gains nothing: a box is named once, before the model's
 * first command, and only a box's own draft is copied. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_AGENT_REQUEST_H
#define BOX_DOORS_LANGBOT_AGENT_REQUEST_H

#include "box/doors/langbot/leases.h"

/* Leaves `asked` NULL if the BoxSpec has no request. */
int agent_request_read(const cubby_value *spec, cubby_value **asked, cubby_error *error);

/* Gives a BoxExecutionResult. The settings are for their audit log. */
int agent_request_serve(const engine_settings *settings, lease *one, const cubby_value *spec,
                        const cubby_value *asked, cubby_wait wait, cubby_value **result,
                        cubby_error *error);

/* The BoxExecutionResult that carries an answer. */
cubby_value *agent_request_result(const char *session_id, const cubby_value *answer);

#endif
