#include "tools/bot/libyaml.h"
