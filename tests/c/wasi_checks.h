/* What the tests of WASI and the file system share. */
#ifndef ISOLET_TESTS_WASI_CHECKS_H
#define ISOLET_TESTS_WASI_CHECKS_H

#include "checks.h"
#include "wasi_guest.h"

/* Calls that take a path, which is relative to /workspace. */
#define ON_PATH(guest, name, path) CALL(guest, name, FD_WORKSPACE, TEXT(guest, path))
#define MAKE_FOLDER(guest, path) ON_PATH(guest, path_create_directory, path)
#define UNLINK(guest, path) ON_PATH(guest, path_unlink_file, path)
#define RENAME(guest, from, to)                                                                              \
    CALL(guest, path_rename, FD_WORKSPACE, TEXT(guest, from), FD_WORKSPACE, TEXT(guest, to))
#define LINK(guest, from, to)                                                                                \
    CALL(guest, path_link, FD_WORKSPACE, 0, TEXT(guest, from), FD_WORKSPACE, TEXT(guest, to))
#define SYMLINK(guest, target, path)                                                                         \
    CALL(guest, path_symlink, TEXT(guest, target), FD_WORKSPACE, TEXT(guest, path))
#define STAT(guest, path)                                                                                    \
    CALL(guest, path_filestat_get, FD_WORKSPACE, LOOKUP_FOLLOW, TEXT(guest, path), AT_RESULT)
#define CREATE(guest, path)                                                                                  \
    wasi_guest_open(guest, FD_WORKSPACE, path, OPEN_CREATE | OPEN_TRUNCATE, RIGHTS_ALL)

void write_text(struct wasi_guest *guest, const char *path, const char *text);
void assert_content(struct wasi_guest *guest, const char *path, const char *expected);
void assert_listing(struct wasi_guest *guest, const char *path, const char *expected);
/* Each change is "path=content " or "-path ". */
void assert_changes(struct wasi_guest *guest, const char *expected);

/* A test that gets a new command with these limits as `guest`. */
enum { GUEST_MEMORY = 8 << 20, GUEST_FILES = 1 << 20 };
int wasi_guest_set_up(void **state);
int wasi_guest_tear_down(void **state);
#define GUEST_TEST(name)                                                                                     \
    static void name##_body(struct wasi_guest *guest);                                                       \
    static void name(void **state)                                                                           \
    {                                                                                                        \
        name##_body(*state);                                                                                 \
    }                                                                                                        \
    static void name##_body(struct wasi_guest *guest)
#define guest_test(name) cmocka_unit_test_setup_teardown(name, wasi_guest_set_up, wasi_guest_tear_down)

#endif
