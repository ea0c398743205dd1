/* Voice notes as text. An attachment is one if its platform gave it `voice`, or if it is a sound
 * file that came alone and with no words. Any other sound file is only a file. */
#ifndef TOOLS_HOST_TURN_VOICE_H
#define TOOLS_HOST_TURN_VOICE_H

#include "tools/host/extension.h"
#include "tools/model/speech.h"

int voice_add(host_extensions *extensions, const speech_settings *settings, cubby_error *error);

/* Whether the message's turn would wait for the speech server. */
bool voice_is_in(const host *host, const cubby_value *message);

/* Adds the words of each voice note to the message's `pieces`: as its sender's, or as a quote if
 * the attachment has `quoted_in`, a piece that says whose. The chat is told of a failure. Blocks.
 */
void voice_transcribe(host_turn *turn, const cubby_value *message, cubby_value *pieces,
                      cubby_wait wait);

#endif
