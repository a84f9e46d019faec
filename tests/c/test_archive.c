#include "wasi_checks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Each file holds its own path after `prefix`. A path that ends in a slash is a folder. */
static char *make_layer(const char *prefix, const char *const *paths)
{
    char *root = scratch_new();
    for (; *paths; paths++) {
        char path[PATH_MAX];
        if (path[snprintf(path, sizeof path, "%s/%s", root, *paths) - 1] == '/') {
            assert_ok(mkdir(path, 0700));
            continue;
        }
        FILE *file = fopen(path, "w");
        assert_true(file && fprintf(file, "%s%s", prefix, *paths) > 0 && fclose(file) == 0);
    }
    return root;
}

#define LAYER(prefix, ...) make_layer(prefix, (const char *const[]){__VA_ARGS__, NULL})

static isolet_status pack(struct buffer *out, const struct archive *base, char *folder, const char *mount)
{
    isolet_status status =
        archive_write(out, base, &(struct archive_layer){.folder = folder, .mount = mount}, 1);
    scratch_free(folder);
    return status;
}

static struct buffer sample(void)
{
    struct buffer first = BUFFER(SIZE_MAX), second = BUFFER(SIZE_MAX);
    struct archive base;
    assert_ok(pack(&first, NULL,
                   LAYER("old ", "lib/", "lib/b", "lib/a/", "lib/a/x", "lib/a.py", "tmp/", "tmp/hidden"),
                   "/"));
    assert_ok(archive_open(&base, buffer_bytes(&first)));
    assert_ok(pack(&second, &base, LAYER("new ", "b", "c/"), "/lib"));
    buffer_clear(&first);
    return second;
}

static void a_guest_reads_the_layers_and_changes_nothing(void **state)
{
    (void)state;
    struct buffer bytes = sample();
    struct archive archive;
    assert_ok(archive_open(&archive, buffer_bytes(&bytes)));
    struct wasi_guest *guest = wasi_guest_new((struct wasi_setup){.archive = &archive}, 1 << 20, 99);
    assert_listing(guest, ".", ". .. workspace tmp dev lib ");
    assert_listing(guest, "lib", ". .. a a.py b c ");
    assert_listing(guest, "tmp", ". .. ");
    assert_content(guest, "lib/b", "new b");
    assert_content(guest, "workspace/../lib/c/../a/x", "old lib/a/x");
    assert_int_equal(STAT(guest, "lib/a.py/"), GUEST_ENOTDIR);
    assert_int_equal(STAT(guest, "lib/missing"), GUEST_ENOENT);
    assert_int_equal(CREATE(guest, "lib/b"), -GUEST_EROFS);
    assert_int_equal(CREATE(guest, "lib/new"), -GUEST_EROFS);
    assert_int_equal(MAKE_FOLDER(guest, "lib"), GUEST_EEXIST);
    assert_int_equal(UNLINK(guest, "lib/b"), GUEST_EROFS);
    assert_int_equal(RENAME(guest, "lib/b", "tmp/b"), GUEST_EROFS);
    assert_int_equal(LINK(guest, "lib/b", "tmp/b"), GUEST_EXDEV);

    int file = wasi_guest_open(guest, 3, "lib/b", 0, READ_ONLY);
    assert_int_equal(file, 4);
    assert_int_equal(wasi_guest_read(guest, file, 4), 4);
    wasi_guest_reload(guest);
    assert_int_equal(wasi_guest_read(guest, file, 4), 1);
    assert_int_equal(guest->memory[AT_DATA], 'b');
    wasi_guest_free(guest);
    buffer_clear(&bytes);
}

static void the_same_files_give_the_same_bytes(void **state)
{
    (void)state;
    struct buffer one = BUFFER(SIZE_MAX), other = BUFFER(SIZE_MAX);
    assert_ok(pack(&one, NULL, LAYER("", "a", "b", "c/", "c/d"), "/x/y"));
    assert_ok(pack(&other, NULL, LAYER("", "c/", "c/d", "b", "a"), "//x/y/"));
    assert_true(bytes_equal(buffer_bytes(&one), buffer_bytes(&other)));
    buffer_clear(&one);
    buffer_clear(&other);
}

static void bad_layers_are_named(void **state)
{
    (void)state;
    struct buffer bytes = sample(), out = BUFFER(SIZE_MAX);
    struct archive base;
    assert_ok(archive_open(&base, buffer_bytes(&bytes)));
    assert_int_equal(pack(&out, &base, LAYER("", "a"), "/lib"), ISOLET_E_ARGUMENT);
    assert_non_null(strstr(isolet_last_error(), "/lib/a would be both"));
    assert_int_equal(pack(&out, NULL, LAYER("", "a"), "lib"), ISOLET_E_ARGUMENT);
    assert_int_equal(pack(&out, NULL, LAYER("", "a"), "/lib/.."), ISOLET_E_ARGUMENT);
    assert_int_equal(
        archive_write(&out, NULL, &(struct archive_layer){.folder = SOURCE_DIR "/missing", .mount = "/"}, 1),
        ISOLET_E_SYSTEM);
    assert_non_null(strstr(isolet_last_error(), "/missing"));
    buffer_clear(&bytes);
    buffer_clear(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_reads_the_layers_and_changes_nothing),
        cmocka_unit_test(the_same_files_give_the_same_bytes),
        cmocka_unit_test(bad_layers_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
