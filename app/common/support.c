/* Memory that never fails, time, and the list of files that a run is given. */
#include "common/support.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static _Noreturn void out_of_memory(void *context UNUSED)
{
    complain("out of memory");
    _exit(EXIT_HOST);
}

void *must(void *pointer)
{
    if (!pointer)
        out_of_memory(NULL);
    return pointer;
}

void *allocate(size_t size)
{
    return must(malloc(size ? size : 1));
}

void *allocate_zeroed(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

void *reallocate(void *pointer, size_t size)
{
    return must(realloc(pointer, size ? size : 1));
}

static void append(void *buffer, const char *piece, size_t size)
{
    evbuffer_add(buffer, piece, size);
}

struct sink sink_for(struct evbuffer *buffer)
{
    return (struct sink){append, out_of_memory, buffer};
}

double seconds_now(void)
{
    return time_to_seconds(time_now());
}

void set_timer(struct event *event, double seconds)
{
    int64_t micros = (int64_t)ceil(fmin(seconds, 1e9) * 1e6);
    event_add(event, &(struct timeval){.tv_sec = micros / 1000000, .tv_usec = micros % 1000000});
}

void files_append(struct file_list *list, char *path, struct evbuffer *content)
{
    size_t size = evbuffer_get_length(content);
    char *data = allocate(size);
    evbuffer_remove(content, data, size);
    list->items = reallocate(list->items, (list->count + 1) * sizeof *list->items);
    list->items[list->count++] = (isolet_file){path, {data, size}};
}

void files_clear(struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->items[i].path);
        free((void *)list->items[i].content.data);
    }
    free(list->items);
    *list = (struct file_list){0};
}
