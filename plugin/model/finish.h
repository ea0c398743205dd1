/* Why a model's reply ended. Pure. */
#ifndef PLUGIN_MODEL_FINISH_H
#define PLUGIN_MODEL_FINISH_H

/* What to tell the user of a reply with this finish reason; NULL if the reply is whole. */
const char *finish_notice(const char *reason);

#endif
