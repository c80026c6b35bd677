// An intrusive ring. A list is its own head link; a link that is in no list points at itself.
#pragma once

#include <stdbool.h>

struct link {
    struct link *previous, *next;
};

// The body may remove the current link, and no other.
#define LIST_EACH(each, list)                                                                      \
    for (struct link * (each) = (list)->next, *following = (each)->next; (each) != (list);         \
         (each) = following, following = (each)->next)

static inline void list_init(struct link *link)
{
    link->previous = link->next = link;
}

static inline bool list_is_empty(const struct link *list)
{
    return list->next == list;
}

static inline void list_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

// Takes the link out of whichever list holds it.
static inline void list_move_to_end(struct link *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){list->previous, list};
    list->previous->next = link;
    list->previous = link;
}
