/* Stands in for a guest: a block of memory, from which a test makes WASI calls by name. */
#ifndef ISOLET_TESTS_WASI_GUEST_H
#define ISOLET_TESTS_WASI_GUEST_H

#include "wasi/state.h"

/* Places in its memory. Paths and other arguments are put between the first two. */
enum { AT_RESULT = 64, AT_DATA = 1 << 16 };

/* A command's preopens. */
enum { FD_WORKSPACE = 3, FD_TMP = 5, FD_DEV = 6 };

#define GUEST_START INT64_C(1700000000000000000)
enum { GUEST_MONOTONIC = 5000, GUEST_CPU = 70 };

struct wasi_guest {
    struct isolate isolate; /* first, so that the host's functions can get back here */
    struct wasi_setup setup;
    char *memory;
    size_t memory_size;
    uint32_t next_argument;
    uint64_t limit;
    struct buffer streams[3];
    int64_t slept_until, exit_code; /* -1 until then */
};

/* These abort the program if the library fails. `setup` needs no host. */
struct wasi_guest *wasi_guest_new(struct wasi_setup setup, size_t memory_size, uint64_t limit);
void wasi_guest_free(struct wasi_guest *guest);
void wasi_guest_begin_turn(struct wasi_guest *guest, const isolet_file *files, size_t count);
/* Replaces its state by a saved and loaded copy, and aborts unless that has the same accounts and saves
 * alike. */
void wasi_guest_reload(struct wasi_guest *guest);

int wasi_guest_call(struct wasi_guest *guest, const char *name,
                    const uint64_t arguments[ISOLATE_ARGUMENTS_MAX]);
#define CALL(guest, name, ...)                                                                               \
    wasi_guest_call(guest, #name, (const uint64_t[ISOLATE_ARGUMENTS_MAX]){__VA_ARGS__})

/* Copies bytes into its memory, where they last for a few calls. */
uint32_t wasi_guest_put(struct wasi_guest *guest, const void *data, size_t size);
#define TEXT(guest, text) wasi_guest_put(guest, text, strlen(text)), strlen(text)
#define RESULT(guest, type) (*(type *)((guest)->memory + AT_RESULT))

/* Each returns a descriptor or a count of bytes, or minus the error. Data is at AT_DATA. */
int wasi_guest_open(struct wasi_guest *guest, int folder, const char *path, uint32_t how, uint32_t rights);
int wasi_guest_read(struct wasi_guest *guest, int descriptor, uint32_t size);
int wasi_guest_write(struct wasi_guest *guest, int descriptor, uint32_t size);

enum { READ_ONLY = RIGHTS_ALL & ~(RIGHT_WRITE | RIGHT_ALLOCATE | RIGHT_SET_SIZE) };

/* Appends each name and a space, reading the folder through a buffer of `capacity` bytes. Returns the error.
 */
int wasi_guest_list(struct wasi_guest *guest, int descriptor, uint32_t capacity, struct buffer *out);

#endif
