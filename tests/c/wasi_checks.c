#include "wasi_checks.h"

void write_text(struct wasi_guest *guest, const char *path, const char *text)
{
    int file = CREATE(guest, path);
    memcpy(guest->memory + AT_DATA, text, strlen(text) + 1);
    assert_int_equal(wasi_guest_write(guest, file, (uint32_t)strlen(text)), strlen(text));
    assert_ok(CALL(guest, fd_close, file));
}

void assert_content(struct wasi_guest *guest, const char *path, const char *expected)
{
    int file = wasi_guest_open(guest, FD_WORKSPACE, path, 0, READ_ONLY);
    assert_int_equal(wasi_guest_read(guest, file, 4096), strlen(expected));
    assert_memory_equal(guest->memory + AT_DATA, expected, strlen(expected));
    assert_ok(CALL(guest, fd_close, file));
}

void assert_listing(struct wasi_guest *guest, const char *path, const char *expected)
{
    struct buffer names = BUFFER(SIZE_MAX);
    int folder = wasi_guest_open(guest, FD_WORKSPACE, path, OPEN_FOLDER, READ_ONLY);
    assert_ok(wasi_guest_list(guest, folder, 60, &names));
    assert_text(&names, expected);
    assert_ok(CALL(guest, fd_close, folder));
}

void assert_changes(struct wasi_guest *guest, const char *expected)
{
    struct buffer changes = BUFFER(SIZE_MAX), text = BUFFER(SIZE_MAX);
    assert_ok(wasi_changes(guest->isolate.wasi, &changes));
    for (struct reader reader = {buffer_bytes(&changes), false}; reader.rest.size;) {
        const char *path = reader_string(&reader);
        if (reader_number(&reader)) {
            isolet_bytes content = reader_field(&reader);
            buffer_printf(&text, "%s=%.*s ", path, (int)content.size, content.data);
        } else {
            buffer_printf(&text, "-%s ", path);
        }
    }
    buffer_clear(&changes);
    assert_text(&text, expected);
}

int wasi_guest_set_up(void **state)
{
    struct wasi_setup setup = {
        .args = LITERAL("run\0\0-v\0"), .env = LITERAL("A=1\0"), .input = LITERAL("input")};
    *state = wasi_guest_new(setup, GUEST_MEMORY, GUEST_FILES);
    return 0;
}

int wasi_guest_tear_down(void **state)
{
    wasi_guest_free(*state);
    return 0;
}
