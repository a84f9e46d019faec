/* One guest's WASI state: its file system and its descriptors. For src/wasi and its tests only. */
#pragma once

#include "fs/fs.h"
#include "wasi/abi.h"
#include "wasi/wasi.h"

enum {
    DESCRIPTORS_MAX = 1024,
    TRANSFER_MAX = 4 << 20, /* bytes in one call, which no limit can interrupt */
};

enum preopen { PREOPEN_NONE, PREOPEN_ROOT, PREOPEN_WORKSPACE, PREOPEN_TMP, PREOPEN_DEV, PREOPEN_COUNT };

/* It is open if its file exists. */
struct wasi_descriptor {
    struct file file;
    uint64_t offset;
    uint32_t rights, inheriting;
    uint16_t flags;
    uint8_t type;    /* enum fs_type */
    uint8_t preopen; /* enum preopen */
};

struct wasi {
    struct wasi_setup setup;
    struct fs fs;
    struct buffer own_input; /* from wasi_set_input; the set-up lends it */
    size_t input_offset;
    struct wasi_descriptor *descriptors;
    uint32_t capacity;
    struct wasi_descriptor first_descriptors[8];
};

isolet_bytes preopen_name(enum preopen preopen);

/* Finds the lowest free number. It may move the table. */
enum guest_error descriptor_reserve(struct wasi *wasi, uint32_t *number);
/* Opens a free number, with those of the rights that apply to the file. */
struct wasi_descriptor *descriptor_open(struct wasi *wasi, uint32_t number, struct file file, uint32_t rights,
                                        uint32_t inheriting);
void descriptor_close(struct wasi *wasi, struct wasi_descriptor *descriptor);

/* Finds an open descriptor that has all of `rights`. */
enum guest_error descriptor_get(struct wasi *wasi, uint32_t number, uint32_t rights,
                                struct wasi_descriptor **out);

/* The call of that name, or NULL. */
const struct import *wasi_find_call(const char *name);
