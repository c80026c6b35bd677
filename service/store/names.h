// What a store takes as a key, a label or a queue's name. Each of these returns NULL, or a phrase
// that completes "... is".
#pragma once

#include "service/cache/item.h"

const char *key_check(struct text key);
const char *label_check(struct text label);
// The longest name's dead letters can be named too.
const char *queue_name_parse(struct text text, char name[QUEUE_NAME_ROOM]);
