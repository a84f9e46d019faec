#include "wasi_guest.h"

#include <stdio.h>
#include <stdlib.h>

enum { AT_ARGUMENTS = 1024 };

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    (void)fprintf(stderr, "%s failed; the last error is: %s\n", what, isolet_last_error());
    abort();
}

static struct wasi_guest *guest_of(struct isolate *isolate)
{
    return (struct wasi_guest *)isolate;
}

static struct guest_memory memory_of(struct isolate *isolate)
{
    return (struct guest_memory){(uint8_t *)guest_of(isolate)->memory, guest_of(isolate)->memory_size};
}

static void write_stream(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    buffer_put_bytes(&guest_of(isolate)->streams[stream], bytes);
}

static int64_t read_clock(struct isolate *isolate, enum wasi_clock clock)
{
    (void)isolate;
    return clock == WASI_CLOCK_MONOTONIC ? GUEST_MONOTONIC
           : clock == WASI_CLOCK_CPU     ? GUEST_CPU
                                         : GUEST_START;
}

static void fill_random(struct isolate *isolate, void *out, size_t size)
{
    (void)isolate;
    memset(out, '?', size);
}

static void sleep_until(struct isolate *isolate, int64_t until)
{
    guest_of(isolate)->slept_until = until;
}

static void exit_with(struct isolate *isolate, uint32_t code)
{
    guest_of(isolate)->exit_code = code;
}

struct wasi_guest *wasi_guest_new(struct wasi_setup setup, size_t memory_size, uint64_t limit)
{
    static const struct isolate_host isolate_host = {.memory = memory_of};
    static const struct wasi_host host = {write_stream, read_clock, fill_random, sleep_until, exit_with};
    struct wasi_guest *guest = malloc(sizeof *guest);
    char *memory = calloc(1, memory_size);
    require(guest && memory, "allocating");
    setup.host = &host;
    *guest =
        (struct wasi_guest){.isolate.host = &isolate_host,
                            .setup = setup,
                            .memory = memory,
                            .memory_size = memory_size,
                            .next_argument = AT_ARGUMENTS,
                            .limit = limit,
                            .streams = {[ISOLET_STDOUT] = BUFFER(1 << 20), [ISOLET_STDERR] = BUFFER(1 << 20)},
                            .slept_until = -1,
                            .exit_code = -1};
    require(wasi_new(&setup, &guest->isolate.wasi) == ISOLET_OK, "wasi_new");
    wasi_guest_begin_turn(guest, NULL, 0);
    return guest;
}

void wasi_guest_free(struct wasi_guest *guest)
{
    wasi_free(guest->isolate.wasi);
    for (size_t i = 0; i < COUNT_OF(guest->streams); i++)
        buffer_clear(&guest->streams[i]);
    free(guest->memory);
    free(guest);
}

void wasi_guest_begin_turn(struct wasi_guest *guest, const isolet_file *files, size_t count)
{
    require(wasi_begin_turn(guest->isolate.wasi, guest->limit, files, count, GUEST_START) == ISOLET_OK,
            "wasi_begin_turn");
}

void wasi_guest_reload(struct wasi_guest *guest)
{
    struct buffer first = BUFFER(SIZE_MAX), second = BUFFER(SIZE_MAX);
    struct wasi *old = guest->isolate.wasi;
    wasi_save(old, &first);
    require(wasi_load(&guest->setup, buffer_bytes(&first), guest->limit, &guest->isolate.wasi) == ISOLET_OK,
            "wasi_load");
    wasi_save(guest->isolate.wasi, &second);
    require(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)), "saving the loaded copy alike");
    require(wasi_size(old) == wasi_size(guest->isolate.wasi), "counting the loaded copy alike");
    wasi_free(old);
    buffer_clear(&first);
    buffer_clear(&second);
}

int wasi_guest_call(struct wasi_guest *guest, const char *name,
                    const uint64_t arguments[ISOLATE_ARGUMENTS_MAX])
{
    const struct import *call = wasi_find_call(name);
    require(call, name);
    wasmtime_val_raw_t raw[ISOLATE_ARGUMENTS_MAX];
    for (size_t i = 0; i < ISOLATE_ARGUMENTS_MAX; i++)
        raw[i].i64 = (int64_t)arguments[i];
    return call->function(&guest->isolate, raw);
}

uint32_t wasi_guest_put(struct wasi_guest *guest, const void *data, size_t size)
{
    if (guest->next_argument + size > AT_DATA)
        guest->next_argument = AT_ARGUMENTS;
    uint32_t at = guest->next_argument;
    memcpy(guest->memory + at, data, size);
    guest->next_argument += (uint32_t)size;
    return at;
}

static int outcome(struct wasi_guest *guest, int error)
{
    return error ? -error : RESULT(guest, int);
}

int wasi_guest_open(struct wasi_guest *guest, int folder, const char *path, uint32_t how, uint32_t rights)
{
    return outcome(guest, CALL(guest, path_open, folder, LOOKUP_FOLLOW, TEXT(guest, path), how, rights,
                               RIGHTS_ALL, 0, AT_RESULT));
}

static uint32_t put_iovec(struct wasi_guest *guest, uint32_t size)
{
    return wasi_guest_put(guest, &(struct abi_iovec){AT_DATA, size}, sizeof(struct abi_iovec));
}

int wasi_guest_read(struct wasi_guest *guest, int descriptor, uint32_t size)
{
    return outcome(guest, CALL(guest, fd_read, descriptor, put_iovec(guest, size), 1, AT_RESULT));
}

int wasi_guest_write(struct wasi_guest *guest, int descriptor, uint32_t size)
{
    return outcome(guest, CALL(guest, fd_write, descriptor, put_iovec(guest, size), 1, AT_RESULT));
}

int wasi_guest_list(struct wasi_guest *guest, int descriptor, uint32_t capacity, struct buffer *out)
{
    for (uint64_t cookie = 0;;) {
        CHECK(CALL(guest, fd_readdir, descriptor, AT_DATA, capacity, cookie, AT_RESULT));
        uint32_t used = RESULT(guest, uint32_t);
        struct abi_dirent entry;
        for (size_t at = 0; at + sizeof entry <= used; at += sizeof entry + entry.name_size) {
            memcpy(&entry, guest->memory + AT_DATA + at, sizeof entry);
            if (at + sizeof entry + entry.name_size > used)
                break;
            buffer_printf(out, "%.*s ", (int)entry.name_size, guest->memory + AT_DATA + at + sizeof entry);
            cookie = entry.next;
        }
        if (used < capacity)
            return GUEST_OK;
    }
}
