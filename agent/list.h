/* Intrusive doubly linked lists. All zero is an empty list, and a link that is in none. */
#pragma once

#include <stddef.h>

struct list;

struct link {
    struct link *next, *previous;
    struct list *list;
};

struct list {
    struct link *first, *last;
    size_t len;
};

/* The structure that holds `link` as `member`; NULL for NULL. */
#define LIST_ITEM(link, type, member) ((type *)list_container(link, offsetof(type, member)))

/* The item may be removed in the loop's body. */
#define LIST_EACH(item, list, type, member)                                       \
    for (type *item = LIST_ITEM((list)->first, type, member), *next_##item;       \
         item && (next_##item = LIST_ITEM((item)->member.next, type, member), 1); \
         (item) = next_##item)

static inline void *list_container(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* A NULL `previous` is the front. */
static inline void list_insert_after(struct list *list, struct link *previous, struct link *link)
{
    struct link **forward = previous ? &previous->next : &list->first;
    *link = (struct link){ .next = *forward, .previous = previous, .list = list };
    *(link->next ? &link->next->previous : &list->last) = link;
    *forward = link;
    list->len++;
}

static inline void list_append(struct list *list, struct link *link)
{
    list_insert_after(list, list->last, link);
}

static inline void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    link->list = NULL;
    list->len--;
}
