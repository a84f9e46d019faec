/* The calls, and the parts of calls, that the host's file system is no model for. */
#include "base/base.h"
#include "wasi_checks.h"

#define DATA(guest) ((guest)->memory + AT_DATA)
#define STAT_OF(guest) RESULT(guest, struct abi_filestat)

GUEST_TEST(arguments_and_environment)
{
    assert_ok(CALL(guest, args_sizes_get, AT_RESULT, AT_RESULT + 4));
    assert_memory_equal(&RESULT(guest, char), ((uint32_t[]){3, 8}), 8);
    assert_ok(CALL(guest, args_get, AT_RESULT, AT_DATA));
    assert_memory_equal(&RESULT(guest, char), ((uint32_t[]){AT_DATA, AT_DATA + 4, AT_DATA + 5}), 12);
    assert_memory_equal(DATA(guest), "run\0\0-v", 8);
    assert_ok(CALL(guest, environ_sizes_get, AT_RESULT, AT_RESULT + 4));
    assert_memory_equal(&RESULT(guest, char), ((uint32_t[]){1, 4}), 8);
    assert_ok(CALL(guest, environ_get, AT_RESULT, AT_DATA));
    assert_string_equal(DATA(guest), "A=1");
}

GUEST_TEST(streams_are_neither_terminals_nor_seekable)
{
    assert_int_equal(wasi_guest_read(guest, 0, 3), 3);
    assert_int_equal(wasi_guest_write(guest, 1, 3), 3);
    assert_content(guest, "/dev/stdin", "ut");
    assert_int_equal(wasi_guest_read(guest, 0, 3), 0);
    write_text(guest, "/dev/stderr", "oops");
    assert_text(&guest->streams[ISOLET_STDOUT], "inp");
    assert_text(&guest->streams[ISOLET_STDERR], "oops");
    assert_int_equal(wasi_guest_write(guest, 0, 1), -GUEST_EBADF);
    assert_int_equal(wasi_guest_read(guest, 1, 1), -GUEST_EBADF);
    assert_int_equal(CALL(guest, fd_seek, 1, 0, WHENCE_CURRENT, AT_RESULT), GUEST_ESPIPE);
    assert_ok(CALL(guest, fd_fdstat_get, 1, AT_RESULT));
    assert_int_equal(RESULT(guest, struct abi_fdstat).type, FS_STREAM);
}

GUEST_TEST(devices)
{
    write_text(guest, "/dev/null", "gone");
    assert_content(guest, "/dev/null", "");
    assert_int_equal(wasi_guest_read(guest, wasi_guest_open(guest, FD_DEV, "urandom", 0, READ_ONLY), 3), 3);
    assert_int_equal(wasi_guest_read(guest, wasi_guest_open(guest, FD_DEV, "zero", 0, READ_ONLY), 2), 2);
    assert_memory_equal(DATA(guest), "\0\0?", 3);
    assert_listing(guest, "/", ". .. workspace tmp dev ");
    assert_int_equal(UNLINK(guest, "/dev/null"), GUEST_EROFS);
    assert_int_equal(ON_PATH(guest, path_remove_directory, "/tmp"), GUEST_EROFS);
}

static void assert_preopens(struct wasi_guest *guest, const char *expected)
{
    struct buffer names = BUFFER(SIZE_MAX);
    int number = 3;
    for (; CALL(guest, fd_prestat_get, number, AT_RESULT) == GUEST_OK; number++) {
        int size = (int)RESULT(guest, struct abi_prestat).name_size;
        assert_int_equal(CALL(guest, fd_prestat_dir_name, number, AT_DATA, size - 1), GUEST_ENAMETOOLONG);
        assert_ok(CALL(guest, fd_prestat_dir_name, number, AT_DATA, size));
        buffer_printf(&names, "%.*s ", size, DATA(guest));
    }
    assert_int_equal(CALL(guest, fd_prestat_get, number, AT_RESULT), GUEST_EBADF);
    assert_text(&names, expected);
}

GUEST_TEST(an_input_folder_named_tmp_takes_that_preopen)
{
    assert_preopens(guest, "/workspace / /tmp /dev ");
    wasi_guest_begin_turn(guest, &(isolet_file){"tmp/x", LITERAL("input")}, 1);
    assert_int_equal(wasi_guest_read(guest, wasi_guest_open(guest, FD_TMP, "x", 0, READ_ONLY), 99), 5);
    assert_preopens(guest, "/workspace / /tmp /dev ");
}

static void a_bare_workspace_is_the_root(void **state)
{
    (void)state;
    struct wasi_guest *guest = wasi_guest_new((struct wasi_setup){.bare = true}, GUEST_MEMORY, GUEST_FILES);
    assert_preopens(guest, "/ ");
    assert_ok(wasi_make_folder(guest->isolate.wasi, "a/b"));
    assert_ok(wasi_make_folder(guest->isolate.wasi, "a"));
    write_text(guest, "/../a/b/c", "1");
    assert_int_equal(wasi_make_folder(guest->isolate.wasi, "a/b/c"), ISOLET_E_ARGUMENT);
    assert_listing(guest, "..", ". .. a ");
    assert_changes(guest, "a/b/c=1 ");
    wasi_guest_free(guest);
}

static void every_call_refuses_an_absolute_path(void **state)
{
    (void)state;
    struct wasi_guest *guest =
        wasi_guest_new((struct wasi_setup){.relative_only = true}, GUEST_MEMORY, GUEST_FILES);
    write_text(guest, "file", "1");
    assert_ok(MAKE_FOLDER(guest, "folder"));
    assert_ok(SYMLINK(guest, "file", "link"));
    assert_int_equal(CREATE(guest, "/workspace/file"), -GUEST_EPERM);
    assert_int_equal(MAKE_FOLDER(guest, "/workspace/new"), GUEST_EPERM);
    assert_int_equal(STAT(guest, "/"), GUEST_EPERM);
    assert_int_equal(CALL(guest, path_filestat_set_times, FD_WORKSPACE, 0, TEXT(guest, "/tmp"), 0, 0, 0),
                     GUEST_EPERM);
    assert_int_equal(LINK(guest, "/workspace/file", "new"), GUEST_EPERM);
    assert_int_equal(LINK(guest, "file", "/workspace/new"), GUEST_EPERM);
    assert_int_equal(
        CALL(guest, path_readlink, FD_WORKSPACE, TEXT(guest, "/workspace/link"), AT_DATA, 9, AT_RESULT),
        GUEST_EPERM);
    assert_int_equal(ON_PATH(guest, path_remove_directory, "/workspace/folder"), GUEST_EPERM);
    assert_int_equal(RENAME(guest, "/workspace/file", "new"), GUEST_EPERM);
    assert_int_equal(RENAME(guest, "file", "/workspace/new"), GUEST_EPERM);
    assert_int_equal(SYMLINK(guest, "/workspace/file", "new"), GUEST_EPERM);
    assert_int_equal(SYMLINK(guest, "file", "/workspace/new"), GUEST_EPERM);
    assert_int_equal(UNLINK(guest, "/workspace/file"), GUEST_EPERM);
    assert_int_equal(STAT(guest, ""), GUEST_ENOENT);
    assert_listing(guest, ".", ". .. file folder link ");
    assert_content(guest, "../workspace/link", "1");
    wasi_guest_free(guest);
}

GUEST_TEST(rights_only_shrink)
{
    int file = CREATE(guest, "f");
    assert_ok(CALL(guest, fd_fdstat_get, file, AT_RESULT));
    assert_int_equal(RESULT(guest, struct abi_fdstat).rights, RIGHTS_FILE);
    assert_ok(CALL(guest, fd_fdstat_set_rights, file, RIGHT_WRITE | RIGHT_TELL, 0));
    assert_int_equal(CALL(guest, fd_fdstat_set_rights, file, RIGHT_READ, 0), GUEST_ENOTCAPABLE);
    assert_int_equal(wasi_guest_read(guest, file, 1), -GUEST_EBADF);
    assert_ok(CALL(guest, fd_seek, file, 0, WHENCE_CURRENT, AT_RESULT));
    assert_int_equal(CALL(guest, fd_seek, file, 1, WHENCE_SET, AT_RESULT), GUEST_ENOTCAPABLE);
    assert_int_equal(CALL(guest, fd_sync, file), GUEST_ENOTCAPABLE);
    assert_int_equal(CALL(guest, fd_filestat_set_size, file, 0), GUEST_ENOTCAPABLE);
    assert_int_equal(wasi_guest_open(guest, file, "x", 0, 0), -GUEST_ENOTDIR);

    assert_ok(CALL(guest, fd_fdstat_set_rights, FD_WORKSPACE, RIGHT_PATH_OPEN, READ_ONLY));
    assert_int_equal(CREATE(guest, "g"), -GUEST_ENOTCAPABLE);
    assert_int_equal(UNLINK(guest, "f"), GUEST_ENOTCAPABLE);
    assert_int_equal(wasi_guest_open(guest, FD_WORKSPACE, "f", 0, RIGHT_WRITE), -GUEST_ENOTCAPABLE);
    int folder = wasi_guest_open(guest, FD_WORKSPACE, ".", 0, READ_ONLY);
    assert_int_equal(wasi_guest_open(guest, folder, "f", 0, RIGHT_WRITE), -GUEST_ENOTCAPABLE);
    assert_true(wasi_guest_open(guest, folder, "f", 0, RIGHT_READ) > 0);
}

GUEST_TEST(renumbering_and_reuse_of_descriptors)
{
    int file = CREATE(guest, "f");
    assert_int_equal(CALL(guest, fd_renumber, file, 99), GUEST_EBADF);
    assert_ok(CALL(guest, fd_renumber, file, file));
    assert_ok(CALL(guest, fd_renumber, file, 1));
    assert_int_equal(CALL(guest, fd_close, file), GUEST_EBADF);
    DATA(guest)[0] = 'x';
    assert_int_equal(wasi_guest_write(guest, 1, 1), 1);
    assert_changes(guest, "f=x ");
    assert_ok(CALL(guest, fd_close, 0));
    assert_int_equal(CREATE(guest, "g"), 0);
}

GUEST_TEST(allocation_flags_and_advice)
{
    int file = CREATE(guest, "f");
    assert_ok(CALL(guest, fd_allocate, file, 10, 20));
    assert_ok(CALL(guest, fd_allocate, file, 1, 2));
    assert_int_equal(CALL(guest, fd_allocate, file, INT64_MAX, INT64_MAX), GUEST_ENOSPC);
    assert_int_equal(CALL(guest, fd_allocate, file, -1, 2), GUEST_EINVAL);
    assert_ok(CALL(guest, fd_fdstat_set_flags, file, FDFLAG_APPEND));
    assert_int_equal(CALL(guest, fd_fdstat_set_flags, file, 32), GUEST_EINVAL);
    assert_int_equal(wasi_guest_write(guest, file, 2), 2);
    assert_ok(CALL(guest, fd_tell, file, AT_RESULT));
    assert_int_equal(RESULT(guest, uint64_t), 32);
    assert_ok(CALL(guest, fd_advise, file, 0, 0, ADVICE_LAST));
    assert_int_equal(CALL(guest, fd_advise, file, 0, 0, ADVICE_LAST + 1), GUEST_EINVAL);
    assert_ok(CALL(guest, fd_datasync, file));
    assert_ok(CALL(guest, fd_sync, FD_WORKSPACE));
}

GUEST_TEST(times)
{
    int file = CREATE(guest, "f");
    assert_ok(STAT(guest, "f"));
    assert_int_equal(STAT_OF(guest).modified, GUEST_START);
    assert_ok(CALL(guest, fd_filestat_set_times, file, 11, 22, SET_ACCESSED | SET_MODIFIED));
    assert_ok(SYMLINK(guest, "f", "link"));
    assert_ok(CALL(guest, path_filestat_set_times, FD_WORKSPACE, 0, TEXT(guest, "link"), 1, 2, SET_MODIFIED));
    assert_ok(
        CALL(guest, path_filestat_set_times, FD_WORKSPACE, 1, TEXT(guest, "link"), 1, 2, SET_ACCESSED_NOW));
    assert_ok(STAT(guest, "f"));
    assert_in_range(STAT_OF(guest).accessed, GUEST_START, GUEST_START + MILLISECOND);
    assert_int_equal(STAT_OF(guest).modified, 22);
    assert_int_equal(CALL(guest, fd_filestat_set_times, file, 0, 0, SET_MODIFIED | SET_MODIFIED_NOW),
                     GUEST_EINVAL);
    assert_int_equal(wasi_guest_write(guest, file, 1), 1);
    assert_ok(STAT(guest, "f"));
    assert_in_range(STAT_OF(guest).modified, GUEST_START, GUEST_START + MILLISECOND);
}

GUEST_TEST(a_folders_time_moves_while_the_clock_stands_still)
{
    assert_ok(STAT(guest, "."));
    double before = (double)STAT_OF(guest).modified / 1e9;
    write_text(guest, "module.py", "");
    assert_ok(STAT(guest, "."));
    assert_true((double)STAT_OF(guest).modified / 1e9 > before);
}

GUEST_TEST(a_cookie_outlives_changes_to_its_folder)
{
    write_text(guest, "c", "");
    write_text(guest, "a", "");
    write_text(guest, "b", "");
    assert_listing(guest, ".", ". .. c a b ");
    assert_ok(CALL(guest, fd_readdir, FD_WORKSPACE, AT_DATA, 999, 2, AT_RESULT));
    struct abi_dirent first = *(struct abi_dirent *)DATA(guest);
    assert_int_equal(first.type, FS_REGULAR);
    assert_ok(STAT(guest, "c"));
    assert_int_equal(first.number, STAT_OF(guest).number);
    assert_ok(UNLINK(guest, "c"));
    assert_ok(UNLINK(guest, "a"));
    wasi_guest_reload(guest);
    assert_ok(CALL(guest, fd_readdir, FD_WORKSPACE, AT_DATA, 999, first.next, AT_RESULT));
    assert_int_equal(RESULT(guest, uint32_t), sizeof first + 1);
    assert_int_equal(DATA(guest)[sizeof first], 'b');
}

GUEST_TEST(links_lead_up_and_across)
{
    assert_ok(MAKE_FOLDER(guest, "a"));
    assert_ok(SYMLINK(guest, "../../tmp", "a/up"));
    assert_ok(SYMLINK(guest, "/workspace/a/up/new", "absolute"));
    write_text(guest, "absolute", "made");
    assert_content(guest, "/tmp/new", "made");
    assert_int_equal(STAT(guest, "../../../etc/passwd"), GUEST_ENOENT);
    assert_changes(guest, "");
}

GUEST_TEST(bad_names)
{
    char name[FS_NAME_MAX + 2] = "";
    memset(name, 'x', FS_NAME_MAX + 1);
    assert_int_equal(CREATE(guest, name), -GUEST_ENAMETOOLONG);
    assert_true(CREATE(guest, name + 1) > 0);
    assert_int_equal(CREATE(guest, "\xff"), -GUEST_EILSEQ);
    assert_int_equal(CREATE(guest, ""), -GUEST_ENOENT);
    assert_int_equal(CALL(guest, path_create_directory, FD_WORKSPACE, wasi_guest_put(guest, "a\0b", 3), 3),
                     GUEST_EINVAL);
}

GUEST_TEST(clocks_randomness_and_exit)
{
    const int64_t readings[] = {GUEST_START, GUEST_MONOTONIC, GUEST_CPU, GUEST_CPU};
    for (size_t id = 0; id < COUNT_OF(readings); id++) {
        assert_ok(CALL(guest, clock_time_get, id, 0, AT_RESULT));
        assert_int_equal(RESULT(guest, int64_t), readings[id]);
        assert_ok(CALL(guest, clock_res_get, id, AT_RESULT));
        assert_int_equal(RESULT(guest, int64_t), 1000);
    }
    assert_int_equal(CALL(guest, clock_time_get, 4, 0, AT_RESULT), GUEST_EINVAL);
    assert_ok(CALL(guest, random_get, AT_DATA, 3));
    assert_string_equal(DATA(guest), "???");
    assert_int_equal(CALL(guest, random_get, 0, GUEST_MEMORY), GUEST_EIO);
    assert_int_equal(CALL(guest, sock_accept, 1), GUEST_ENOTSOCK);
    assert_int_equal(CALL(guest, sock_shutdown, 99), GUEST_EBADF);
    CALL(guest, proc_exit, 7);
    assert_int_equal(guest->exit_code, 7);
    assert_true(guest->isolate.aborted);
}

static const struct abi_event *poll_for(struct wasi_guest *guest, const struct abi_subscription *all,
                                        size_t count, uint32_t events)
{
    guest->slept_until = -1;
    assert_ok(
        CALL(guest, poll_oneoff, wasi_guest_put(guest, all, count * sizeof *all), AT_DATA, count, AT_RESULT));
    assert_int_equal(RESULT(guest, uint32_t), events);
    return (const struct abi_event *)DATA(guest);
}

GUEST_TEST(polling_sleeps_until_the_first_clock)
{
    const struct abi_subscription all[] = {
        {.userdata = 1, .id = CLOCK_ID_REAL, .timeout = UINT64_MAX},
        {.userdata = 2, .id = CLOCK_ID_REAL, .timeout = GUEST_START + 30, .flags = SUBSCRIPTION_ABSOLUTE},
        {.userdata = 3, .id = CLOCK_ID_MONOTONIC, .timeout = 30},
        {.userdata = 4, .id = CLOCK_ID_MONOTONIC, .timeout = 1, .flags = SUBSCRIPTION_ABSOLUTE},
    };
    poll_for(guest, all, 1, 1);
    assert_int_equal(guest->slept_until, GUEST_MONOTONIC + FOREVER);
    const struct abi_event *events = poll_for(guest, all, 3, 2);
    assert_int_equal(guest->slept_until, GUEST_MONOTONIC + 30);
    assert_memory_equal(events, ((struct abi_event[]){{.userdata = 2}, {.userdata = 3}}), 2 * sizeof *events);
    assert_int_equal(poll_for(guest, all, 4, 1)->userdata, 4);
    assert_int_equal(guest->slept_until, -1);
    assert_int_equal(CALL(guest, poll_oneoff, AT_DATA, AT_DATA, 0, AT_RESULT), GUEST_EINVAL);
}

GUEST_TEST(polled_descriptors_are_ready_at_once)
{
    const struct abi_subscription all[] = {
        {.userdata = 1, .timeout = 5},
        {.userdata = 2, .type = EVENT_READ, .id = 0},
        {.userdata = 3, .type = EVENT_WRITE, .id = 1},
        {.userdata = 4, .type = EVENT_READ, .id = 99},
    };
    const struct abi_event expected[] = {{.userdata = 2, .type = EVENT_READ, .available = 5},
                                         {.userdata = 3, .type = EVENT_WRITE},
                                         {.userdata = 4, .type = EVENT_READ, .error = GUEST_EBADF}};
    assert_memory_equal(poll_for(guest, all, 4, 3), expected, sizeof expected);
    assert_int_equal(guest->slept_until, -1);
    assert_int_equal(wasi_guest_read(guest, 0, 99), 5);
    assert_int_equal(poll_for(guest, all, 2, 1)->flags, EVENT_HANGUP);
}

/* Each row is a call that succeeds. Every pointer in it ('p') is then moved out of range in turn. */
GUEST_TEST(every_pointer_is_checked)
{
    write_text(guest, "f", "text");
    assert_ok(SYMLINK(guest, "f", "l"));
    assert_ok(MAKE_FOLDER(guest, "d"));
    const uint64_t file = wasi_guest_open(guest, FD_WORKSPACE, "f", 0, RIGHTS_ALL), in = FD_WORKSPACE,
                   out = AT_RESULT;
    const uint64_t iovec = wasi_guest_put(guest, &(struct abi_iovec){AT_DATA, 1}, 8);
    const uint64_t clock =
        wasi_guest_put(guest, &(struct abi_subscription){0}, sizeof(struct abi_subscription));
    const struct {
        const char *name, *kinds;
        uint64_t arguments[ISOLATE_ARGUMENTS_MAX];
    } rows[] = {
        {"args_get", "pp", {out, AT_DATA}},
        {"args_sizes_get", "pp", {out, out}},
        {"environ_get", "pp", {out, AT_DATA}},
        {"environ_sizes_get", "pp", {out, out}},
        {"clock_res_get", ".p", {0, out}},
        {"clock_time_get", "..p", {0, 0, out}},
        {"random_get", "p", {out, 2}},
        {"poll_oneoff", "pp.p", {clock, AT_DATA, 1, out}},
        {"fd_fdstat_get", ".p", {file, out}},
        {"fd_filestat_get", ".p", {file, out}},
        {"fd_prestat_get", ".p", {in, out}},
        {"fd_prestat_dir_name", ".p", {in, out, 99}},
        {"fd_read", ".p.p", {file, iovec, 1, out}},
        {"fd_write", ".p.p", {file, iovec, 1, out}},
        {"fd_pread", ".p..p", {file, iovec, 1, 0, out}},
        {"fd_pwrite", ".p..p", {file, iovec, 1, 0, out}},
        {"fd_readdir", ".p..p", {in, AT_DATA, 99, 0, out}},
        {"fd_seek", "...p", {file, 1, 0, out}},
        {"fd_tell", ".p", {file, out}},
        {"path_create_directory", ".p", {in, TEXT(guest, "./e")}},
        {"path_filestat_get", "..p.p", {in, 0, TEXT(guest, "./f"), out}},
        {"path_filestat_set_times", "..p", {in, 0, TEXT(guest, "./f")}},
        {"path_link", "..p..p", {in, 0, TEXT(guest, "./f"), in, TEXT(guest, "./g")}},
        {"path_open", "..p.....p", {in, 0, TEXT(guest, "./n"), OPEN_CREATE | OPEN_EXCLUSIVE, 0, 0, 0, out}},
        {"path_readlink", ".p.p.p", {in, TEXT(guest, "./l"), AT_DATA, 9, out}},
        {"path_remove_directory", ".p", {in, TEXT(guest, "./d")}},
        {"path_rename", ".p..p", {in, TEXT(guest, "./g"), in, TEXT(guest, "./h")}},
        {"path_symlink", "p..p", {TEXT(guest, "./f"), in, TEXT(guest, "./m")}},
        {"path_unlink_file", ".p", {in, TEXT(guest, "./h")}},
    };
    const uint64_t bad[] = {GUEST_MEMORY - 1, GUEST_MEMORY, UINT32_MAX};
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        for (size_t i = 0; i < strlen(rows[row].kinds) * COUNT_OF(bad); i++) {
            uint64_t arguments[ISOLATE_ARGUMENTS_MAX];
            memcpy(arguments, rows[row].arguments, sizeof arguments);
            arguments[i / COUNT_OF(bad)] = bad[i % COUNT_OF(bad)];
            if (rows[row].kinds[i / COUNT_OF(bad)] == 'p' &&
                wasi_guest_call(guest, rows[row].name, arguments) != GUEST_EFAULT)
                fail_msg("%s took a bad pointer as argument %zu", rows[row].name, i / COUNT_OF(bad));
        }
        assert_ok(wasi_guest_call(guest, rows[row].name, rows[row].arguments));
    }
    const struct abi_iovec wrapping[] = {{AT_DATA, 1}, {AT_DATA, UINT32_MAX}};
    assert_int_equal(CALL(guest, fd_write, 1, wasi_guest_put(guest, wrapping, sizeof wrapping), 2, out),
                     GUEST_EFAULT);
    assert_text(&guest->streams[ISOLET_STDOUT], "");
}

GUEST_TEST(a_read_that_overwrites_its_own_iovecs_stays_in_range)
{
    int random = wasi_guest_open(guest, FD_DEV, "urandom", 0, READ_ONLY);
    memcpy(DATA(guest), (struct abi_iovec[]){{AT_DATA + 8, 8}, {AT_DATA, 1}}, 16);
    assert_ok(CALL(guest, fd_read, random, AT_DATA, 2, AT_RESULT));
    assert_int_equal(RESULT(guest, uint32_t), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        guest_test(arguments_and_environment),
        guest_test(streams_are_neither_terminals_nor_seekable),
        guest_test(devices),
        guest_test(an_input_folder_named_tmp_takes_that_preopen),
        cmocka_unit_test(a_bare_workspace_is_the_root),
        cmocka_unit_test(every_call_refuses_an_absolute_path),
        guest_test(rights_only_shrink),
        guest_test(renumbering_and_reuse_of_descriptors),
        guest_test(allocation_flags_and_advice),
        guest_test(times),
        guest_test(a_folders_time_moves_while_the_clock_stands_still),
        guest_test(a_cookie_outlives_changes_to_its_folder),
        guest_test(links_lead_up_and_across),
        guest_test(bad_names),
        guest_test(clocks_randomness_and_exit),
        guest_test(polling_sleeps_until_the_first_clock),
        guest_test(polled_descriptors_are_ready_at_once),
        guest_test(every_pointer_is_checked),
        guest_test(a_read_that_overwrites_its_own_iovecs_stays_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
