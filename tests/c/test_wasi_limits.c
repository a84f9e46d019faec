/* Guests that try to take the host's memory or time. */
#include "wasi_checks.h"

#include <stdio.h>

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void); /* NOLINT: the sanitizer's own name */
#define heap_size() __sanitizer_get_current_allocated_bytes()
#else
#include <malloc.h>
#define heap_size() (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif

static const char *numbered(int number)
{
    static char name[16];
    (void)snprintf(name, sizeof name, "%d", number);
    return name;
}

GUEST_TEST(a_file_bomb_stops_at_the_limit)
{
    int file = CREATE(guest, "bomb");
    assert_int_equal(wasi_guest_write(guest, file, GUEST_FILES - 10), GUEST_FILES - 10);
    assert_int_equal(SYMLINK(guest, "eleven byte", "link"), GUEST_ENOSPC);
    assert_int_equal(wasi_guest_write(guest, file, 99), 10);
    assert_int_equal(wasi_guest_write(guest, file, 1), -GUEST_ENOSPC);
    assert_int_equal(wasi_guest_write(guest, CREATE(guest, "/tmp/other"), 1), -GUEST_ENOSPC);
    assert_ok(CALL(guest, fd_seek, file, 0, WHENCE_SET, AT_RESULT));
    assert_int_equal(wasi_guest_write(guest, file, 99), 99);
    assert_ok(CALL(guest, fd_filestat_set_size, file, GUEST_FILES - 2));
    write_text(guest, "fits", "ok");
}

GUEST_TEST(holes_count_against_the_limit_and_take_no_memory)
{
    int file = CREATE(guest, "sparse");
    assert_ok(CALL(guest, fd_seek, file, INT64_MAX, WHENCE_SET, AT_RESULT));
    assert_int_equal(CALL(guest, fd_seek, file, 1, WHENCE_CURRENT, AT_RESULT), GUEST_EINVAL);
    assert_int_equal(wasi_guest_write(guest, file, 1), -GUEST_ENOSPC);
    assert_int_equal(wasi_guest_read(guest, file, 1), 0);
    assert_int_equal(CALL(guest, fd_filestat_set_size, file, GUEST_FILES + 1), GUEST_ENOSPC);

    guest->limit = UINT64_MAX;
    wasi_guest_begin_turn(guest, NULL, 0);
    assert_int_equal(wasi_guest_write(guest, file, 1), -GUEST_EFBIG);
    size_t before = heap_size();
    assert_ok(CALL(guest, fd_seek, file, 1 << 30, WHENCE_SET, AT_RESULT));
    assert_int_equal(wasi_guest_write(guest, file, 1), 1);
    assert_true(heap_size() - before < 1 << 20);
}

GUEST_TEST(entries_stop_at_ten_thousand)
{
    for (int i = 0; i < FS_ENTRIES_MAX; i++)
        assert_ok(MAKE_FOLDER(guest, numbered(i)));
    size_t before = heap_size();
    for (int i = 0; i < 1000; i++)
        assert_int_equal(CREATE(guest, "/tmp/more"), -GUEST_ENOSPC);
    assert_true(heap_size() <= before + 4096);
    assert_ok(RENAME(guest, "1", "2/moved"));
    assert_ok(ON_PATH(guest, path_remove_directory, "0"));
    write_text(guest, "fits", "");
    wasi_guest_reload(guest);
}

GUEST_TEST(an_unlinked_file_counts_until_it_is_closed)
{
    int file = CREATE(guest, "hidden");
    assert_ok(UNLINK(guest, "hidden"));
    assert_int_equal(wasi_guest_write(guest, file, GUEST_FILES), GUEST_FILES);
    int other = CREATE(guest, "other");
    wasi_guest_reload(guest);
    assert_int_equal(wasi_guest_write(guest, other, 1), -GUEST_ENOSPC);
    assert_ok(CALL(guest, fd_close, file));
    assert_int_equal(wasi_guest_write(guest, other, GUEST_FILES), GUEST_FILES);
}

GUEST_TEST(each_hard_link_counts)
{
    int file = CREATE(guest, "big");
    assert_int_equal(wasi_guest_write(guest, file, GUEST_FILES / 4 - 1), GUEST_FILES / 4 - 1);
    for (int i = 0; i < 3; i++)
        assert_ok(LINK(guest, "big", numbered(i)));
    assert_int_equal(LINK(guest, "big", "fifth"), GUEST_ENOSPC);
    assert_int_equal(wasi_guest_write(guest, file, 99), 1);
    assert_ok(RENAME(guest, "0", "renamed"));
    assert_ok(UNLINK(guest, "1"));
    assert_ok(LINK(guest, "big", "fourth"));
}

GUEST_TEST(descriptors_run_out)
{
    for (int number = FD_DEV + 1; number < DESCRIPTORS_MAX; number++)
        assert_int_equal(CREATE(guest, "f"), number);
    assert_int_equal(CREATE(guest, "never"), -GUEST_EMFILE);
    assert_changes(guest, "f= ");
    wasi_guest_reload(guest);
    assert_ok(CALL(guest, fd_close, 500));
    assert_int_equal(CREATE(guest, "f"), 500);
}

GUEST_TEST(no_path_grows_past_the_longest)
{
    int folder = wasi_guest_open(guest, FD_WORKSPACE, ".", 0, READ_ONLY), depth = 0;
    for (; CALL(guest, path_create_directory, folder, TEXT(guest, "d")) == GUEST_OK; depth++)
        assert_ok(CALL(guest, fd_renumber, wasi_guest_open(guest, folder, "d", 0, READ_ONLY), folder));
    assert_int_equal(depth, (FS_PATH_MAX + 1) / 2);
    assert_int_equal(wasi_guest_open(guest, folder, "f", OPEN_CREATE, 0), -GUEST_ENAMETOOLONG);
    assert_true(wasi_guest_open(guest, folder, "../f", OPEN_CREATE, 0) > 0);
    assert_int_equal(RENAME(guest, "d", "dd"), GUEST_ENAMETOOLONG);
    assert_ok(RENAME(guest, "d/d", "abc"));
    assert_int_equal(RENAME(guest, "abc", "d/dd"), GUEST_ENAMETOOLONG);
    struct buffer changes = BUFFER(SIZE_MAX);
    assert_ok(wasi_changes(guest->isolate.wasi, &changes));
    assert_int_equal(strlen(reader_string(&(struct reader){buffer_bytes(&changes), false})), FS_PATH_MAX);
    buffer_clear(&changes);
    wasi_guest_reload(guest);
}

GUEST_TEST(link_loops_end)
{
    write_text(guest, "0", "end");
    for (int i = 0; i < 41; i++) {
        char target[16];
        (void)snprintf(target, sizeof target, "%d", i);
        assert_ok(SYMLINK(guest, target, numbered(i + 1)));
    }
    assert_content(guest, "40", "end");
    assert_int_equal(STAT(guest, "41"), GUEST_ELOOP);
    assert_ok(SYMLINK(guest, "self/self/self", "self"));
    assert_int_equal(STAT(guest, "self/x"), GUEST_ELOOP);

    char here[FS_PATH_MAX + 1] = "";
    for (size_t i = 0; i < FS_PATH_MAX; i++)
        here[i] = "./"[i % 2];
    assert_ok(SYMLINK(guest, here, "h"));
    assert_content(guest, "h/h/h/h/0", "end");
    assert_int_equal(STAT(guest, "h/h/h/h/h/0"), GUEST_ELOOP);
}

GUEST_TEST(one_call_moves_a_bounded_amount)
{
    int zero = wasi_guest_open(guest, FD_DEV, "zero", 0, RIGHTS_ALL);
    struct abi_iovec *iovecs = (struct abi_iovec *)(guest->memory + AT_DATA);
    for (int i = 0; i < 2000; i++)
        iovecs[i] = (struct abi_iovec){1 << 20, 3 << 20};
    assert_ok(CALL(guest, fd_read, zero, AT_DATA, 1024, AT_RESULT));
    assert_int_equal(RESULT(guest, uint32_t), TRANSFER_MAX);
    assert_int_equal(CALL(guest, fd_write, zero, AT_DATA, 1025, AT_RESULT), GUEST_EINVAL);
    assert_int_equal(CALL(guest, fd_write, zero, AT_DATA, 1 << 29, AT_RESULT), GUEST_EINVAL);
    assert_int_equal(CALL(guest, poll_oneoff, AT_DATA, AT_DATA, 100000, AT_RESULT), GUEST_EINVAL);
}

/* Each round leaves one byte and two entries, after using far more. */
GUEST_TEST(what_shrinks_gives_its_memory_back)
{
    enum { ROUNDS = 100, NAMES = 300 };
    size_t before = heap_size();
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(MAKE_FOLDER(guest, numbered(round)));
        int folder = wasi_guest_open(guest, FD_WORKSPACE, numbered(round), 0, READ_ONLY);
        for (int i = 0; i < NAMES; i++)
            assert_ok(CALL(guest, path_create_directory, folder, TEXT(guest, numbered(i))));
        for (int i = 0; i < NAMES; i++)
            assert_ok(CALL(guest, path_remove_directory, folder, TEXT(guest, numbered(i))));
        int file = wasi_guest_open(guest, folder, "f", OPEN_CREATE, RIGHTS_ALL);
        assert_int_equal(wasi_guest_write(guest, file, 4 * CONTENT_BLOCK), 4 * CONTENT_BLOCK);
        assert_ok(CALL(guest, fd_filestat_set_size, file, 1));
        assert_ok(CALL(guest, fd_close, file));
        assert_ok(CALL(guest, fd_close, folder));
    }
    assert_in_range(heap_size() - before, 0, 4 * CONTENT_BLOCK + ROUNDS * 1500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        guest_test(a_file_bomb_stops_at_the_limit),
        guest_test(holes_count_against_the_limit_and_take_no_memory),
        guest_test(entries_stop_at_ten_thousand),
        guest_test(an_unlinked_file_counts_until_it_is_closed),
        guest_test(each_hard_link_counts),
        guest_test(descriptors_run_out),
        guest_test(no_path_grows_past_the_longest),
        guest_test(link_loops_end),
        guest_test(one_call_moves_a_bounded_amount),
        guest_test(what_shrinks_gives_its_memory_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
