/* What every part of the command and the service needs. Sizes are bounded before anything is allocated, so
 * running out of memory ends the process. */
#pragma once

#include "base/base.h"
#include "common/io.h"
#include "wire/write.h"

#include <event2/event.h>

/* Builds a file into the program, as a string. */
#define EMBED(name, file)                                                                                    \
    extern const char(name)[];                                                                               \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n.incbin \"" ASSETS       \
            "/" file "\"\n.byte 0\n.popsection")

#define MIB (UINT64_C(1) << 20)
/* For a parameter that is only there because the type of a callback has it. */
#define UNUSED __attribute__((unused))

/* Returns `pointer`, which is not NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));
void *allocate(size_t size);
void *allocate_zeroed(size_t count, size_t size);
void *reallocate(void *pointer, size_t size);

/* Lets the writers of wire/write.h append to `buffer`. */
struct sink sink_for(struct evbuffer *buffer);

double seconds_now(void);

/* Adds `event` to its loop, with this timeout. */
void set_timer(struct event *event, double seconds);

enum { FILES_MAX = 10000 };

/* Set `room`, and zero the rest. */
struct file_list {
    uint64_t room; /* bytes that may still be added */
    isolet_file *items;
    size_t count;
};

/* Takes over `path`, and empties `content`. */
void files_append(struct file_list *list, char *path, struct evbuffer *content);

void files_clear(struct file_list *list);
