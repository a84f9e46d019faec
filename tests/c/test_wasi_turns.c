/* Files going into a turn, changes coming out, and saved state. */
#include "wasi_checks.h"

static const isolet_file inputs[] = {
    {"a", {"1", 1}}, {"./d//b", {"2", 1}}, {"d/e/c", {"3", 1}}, {"empty", {NULL, 0}}};

static void begin(struct wasi_guest *guest)
{
    wasi_guest_begin_turn(guest, inputs, COUNT_OF(inputs));
}

GUEST_TEST(files_that_are_left_alone_are_not_reported)
{
    begin(guest);
    assert_content(guest, "d/b", "2");
    assert_true(wasi_guest_open(guest, FD_WORKSPACE, "a", OPEN_CREATE, RIGHTS_ALL) > 0);
    write_text(guest, "/tmp/scratch", "x");
    write_text(guest, "brief", "x");
    assert_ok(UNLINK(guest, "brief"));
    assert_ok(MAKE_FOLDER(guest, "folder"));
    assert_ok(SYMLINK(guest, "a", "link"));
    assert_changes(guest, "");
}

GUEST_TEST(a_moved_folder_moves_its_files)
{
    begin(guest);
    assert_ok(RENAME(guest, "d", "x"));
    assert_ok(RENAME(guest, "x/e", "/tmp/e"));
    assert_ok(RENAME(guest, "a", "d"));
    assert_changes(guest, "-a d=1 -d/b -d/e/c x/b=2 ");
    wasi_guest_begin_turn(guest, NULL, 0);
    assert_ok(RENAME(guest, "/tmp/e", "e"));
    assert_changes(guest, "e/c=3 ");
}

GUEST_TEST(a_write_changes_every_link_even_in_a_later_turn)
{
    int file = CREATE(guest, "/tmp/f");
    assert_ok(LINK(guest, "/tmp/f", "b"));
    assert_ok(LINK(guest, "/tmp/f", "a"));
    wasi_guest_reload(guest);
    wasi_guest_begin_turn(guest, NULL, 0);
    guest->memory[AT_DATA] = 'x';
    assert_int_equal(wasi_guest_write(guest, file, 1), 1);
    assert_changes(guest, "a=x b=x ");
}

GUEST_TEST(an_input_replaces_a_link_and_follows_none)
{
    write_text(guest, "kept", "old");
    assert_ok(SYMLINK(guest, "kept", "a"));
    assert_ok(LINK(guest, "kept", "empty"));
    begin(guest);
    assert_content(guest, "kept", "old");
    assert_content(guest, "a", "1");
    assert_ok(SYMLINK(guest, "/tmp", "out"));
    const char *const blocked[] = {"out/x", "a/x", "d"};
    for (size_t i = 0; i < COUNT_OF(blocked); i++) {
        assert_int_equal(
            wasi_begin_turn(guest->isolate.wasi, GUEST_FILES, &(isolet_file){.path = blocked[i]}, 1, 0),
            ISOLET_E_ARGUMENT);
        assert_non_null(strstr(isolet_last_error(), blocked[i]));
    }
}

GUEST_TEST(bad_inputs_are_refused)
{
    const char *const paths[] = {NULL, "", "/a", "..", "a/../b", "a/", ".", "a/.", "\xc3"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(wasi_check_files(&(isolet_file){.path = paths[i]}, 1, 99), ISOLET_E_ARGUMENT);
    assert_ok(wasi_check_files(inputs, COUNT_OF(inputs), 3));
    assert_int_equal(wasi_check_files(inputs, COUNT_OF(inputs), 2), ISOLET_E_LIMIT);
    write_text(guest, "earlier", "x");
    assert_int_equal(wasi_begin_turn(guest->isolate.wasi, 3, inputs, COUNT_OF(inputs), 0), ISOLET_E_LIMIT);
}

static struct buffer save_sample(struct wasi_guest *guest)
{
    begin(guest);
    assert_ok(LINK(guest, "a", "d/a"));
    assert_ok(SYMLINK(guest, "../a", "d/link"));
    assert_int_equal(wasi_guest_write(guest, CREATE(guest, "/tmp/open"), 5), 5);
    assert_ok(UNLINK(guest, "/tmp/open"));
    assert_true(wasi_guest_open(guest, FD_WORKSPACE, "d/e", 0, READ_ONLY) > 0);
    struct buffer saved = BUFFER(SIZE_MAX);
    wasi_save(guest->isolate.wasi, &saved);
    return saved;
}

GUEST_TEST(saved_state_that_is_cut_short_or_too_large_is_refused)
{
    struct buffer saved = save_sample(guest);
    struct wasi *loaded = NULL;
    for (size_t size = 0; size < saved.size; size++)
        assert_int_equal(wasi_load(&guest->setup, (isolet_bytes){saved.data, size}, 99, &loaded),
                         ISOLET_E_SAVED);
    assert_int_equal(wasi_load(&guest->setup, buffer_bytes(&saved), 12, &loaded), ISOLET_E_SAVED);
    assert_non_null(strstr(isolet_last_error(), "limit of 12 bytes"));
    assert_ok(wasi_load(&guest->setup, buffer_bytes(&saved), 13, &loaded));
    wasi_free(loaded);
    buffer_clear(&saved);
}

static void use_everything(struct wasi_guest *guest)
{
    wasi_guest_reload(guest);
    (void)STAT(guest, "d/link");
    (void)RENAME(guest, "d", "moved");
    (void)UNLINK(guest, "a");
    struct buffer seen = BUFFER(SIZE_MAX);
    for (int number = 0; number < 10; number++) {
        (void)wasi_guest_read(guest, number, 9);
        (void)wasi_guest_write(guest, number, 9);
        (void)wasi_guest_list(guest, number, 999, &seen);
        (void)wasi_guest_open(guest, number, "../new", OPEN_CREATE, 0);
    }
    assert_ok(wasi_changes(guest->isolate.wasi, &seen));
    buffer_clear(&seen);
    wasi_guest_reload(guest);
}

GUEST_TEST(forged_state_is_refused_or_sound)
{
    static const uint8_t values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, '.', '/', 0x7f, 0xff};
    struct buffer saved = save_sample(guest);
    size_t accepted = 0, tried = saved.size * COUNT_OF(values);
    for (size_t i = 0; i < tried; i++) {
        char *byte = &saved.data[i / COUNT_OF(values)], original = *byte;
        *byte = (char)values[i % COUNT_OF(values)];
        struct wasi *loaded = NULL;
        isolet_status status = wasi_load(&guest->setup, buffer_bytes(&saved), GUEST_FILES, &loaded);
        *byte = original;
        if (status == ISOLET_E_SAVED)
            continue;
        assert_ok(status);
        wasi_free(guest->isolate.wasi);
        guest->isolate.wasi = loaded;
        use_everything(guest);
        accepted++;
    }
    assert_in_range(accepted, 1, tried - 1);
    buffer_clear(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        guest_test(files_that_are_left_alone_are_not_reported),
        guest_test(a_moved_folder_moves_its_files),
        guest_test(a_write_changes_every_link_even_in_a_later_turn),
        guest_test(an_input_replaces_a_link_and_follows_none),
        guest_test(bad_inputs_are_refused),
        guest_test(saved_state_that_is_cut_short_or_too_large_is_refused),
        guest_test(forged_state_is_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
