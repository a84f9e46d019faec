/* Paths in mounts. The input is a script of WASI calls on a guest with the writable mount `p` and the
 * read-only `r`, mixed with changes that the host makes meanwhile. Both folders hold links to a third, whose
 * name, content and stamps the guest must never learn or change, whatever is applied. */
#include "fs/mounts.h"
#include "script.h"
#include "target.h"
#include "wasi_guest.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SECRET "s3cr3t"

enum { MEMORY = 1 << 18, SCRIPT_AT = 1 << 17, FILES = 1 << 18 };

static isolet_mounts *mounts;
static struct buffer answer, receipts;
static bool may_spell_secret; /* the input has it, so the guest could have written it */

static isolet_bytes ask(void *context, isolet_bytes question)
{
    (void)context;
    buffer_truncate(&answer, 0);
    mounts_answer(mounts, question, &answer);
    assert_true(may_spell_secret || !memmem(answer.data, answer.size, SECRET, strlen(SECRET)));
    return buffer_bytes(&answer);
}

static void put_file(int folder, const char *name, const char *text)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0 && write(fd, text, strlen(text)) >= 0)
        close(fd);
}

static int make_folder(int parent, const char *name)
{
    assert_int_equal(mkdirat(parent, name, 0700), 0);
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void fill(int top, const char *name, const char *outside)
{
    int folder = make_folder(top, name), below = make_folder(folder, "d");
    put_file(folder, "a", "first");
    put_file(below, "b", "second");
    assert_false(symlinkat("../outside", folder, "up") || symlinkat(outside, folder, "far") ||
                 symlinkat("d/b", folder, "near") || mkfifoat(folder, "fifo", 0600));
    close(below);
    close(folder);
}

/* The host's own changes go by the way that follows no link, so that the script stays inside too. */
static void meddle(const struct command *command)
{
    char path[64];
    const char *name = NULL;
    (void)snprintf(path, sizeof path, "%.*s", (int)command->text.size, command->text.data);
    int folder = mount_open_parent(&mounts->items[0], path, true, &name);
    if (folder < 0)
        return;
    if (command_is(command, "host_write"))
        put_file(folder, name, path);
    else if (command_is(command, "host_link"))
        (void)!symlinkat(name == path ? "../outside" : "../../outside", folder, name);
    else
        (void)renameat(folder, name, folder, "aside");
    close(folder);
}

static void apply(const struct wasi_guest *guest, const struct command *command)
{
    struct buffer changes = BUFFER(SIZE_MAX);
    assert_works(wasi_mount_changes(guest->isolate.wasi, command->numbers[0] & 1, &changes));
    assert_int_not_equal(mounts_apply(mounts, buffer_bytes(&changes), command->numbers[0] & 2, &receipts),
                         ISOLET_E_ARGUMENT);
    buffer_clear(&changes);
}

static void begin_turn(struct wasi_guest *guest)
{
    assert_works(wasi_mount(guest->isolate.wasi, buffer_bytes(&mounts->declared), buffer_bytes(&receipts),
                            GUEST_START));
    buffer_clear(&receipts);
    wasi_guest_begin_turn(guest, NULL, 0);
}

static void follow(isolet_bytes input)
{
    struct wasi_guest *guest = wasi_guest_new((struct wasi_setup){.mounts.ask = ask}, MEMORY, FILES);
    struct script script = {.text = {input.data, size_min(input.size, MEMORY - SCRIPT_AT)},
                            .address = SCRIPT_AT};
    memcpy(guest->memory + SCRIPT_AT, input.data, script.text.size);
    begin_turn(guest);
    for (struct command command; script_next(&script, &command);) {
        if (wasi_find_call(command.name)) {
            wasi_guest_call(guest, command.name, command.numbers);
        } else if (command_is(&command, "store")) {
            memcpy(guest->memory + command.numbers[0] % SCRIPT_AT, &command.numbers[1], sizeof(uint64_t));
        } else if (strncmp(command.name, "host_", strlen("host_")) == 0) {
            meddle(&command);
        } else if (command_is(&command, "wait")) {
            wasi_doubt_mounts(guest->isolate.wasi);
        } else if (command_is(&command, "apply")) {
            apply(guest, &command);
        } else if (command_is(&command, "reload") || command_is(&command, "turn")) {
            if (command_is(&command, "reload"))
                wasi_guest_reload(guest);
            begin_turn(guest);
        }
    }
    apply(guest, &(struct command){.numbers = {3}});
    wasi_guest_reload(guest);
    wasi_guest_free(guest);
}

static uint64_t stamps;

static int add_stamp(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind, (void)place;
    stamps += checksum_of(bytes_from(path), mount_stamp(status));
    return 0;
}

static uint64_t stamps_below(const char *path)
{
    stamps = 0;
    assert_int_equal(nftw(path, add_stamp, 8, FTW_PHYS), 0);
    return stamps;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

FUZZ_TARGET
{
    char top[] = "/tmp/isolet-fuzz-XXXXXX", paths[3][64];
    const char *names[] = {"p", "r", "outside"};
    assert_non_null(mkdtemp(top));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        (void)snprintf(paths[i], sizeof paths[i], "%s/%s", top, names[i]);
    int folder = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC), outside = make_folder(folder, "outside");
    put_file(outside, "a", SECRET);
    put_file(outside, SECRET, "");
    fill(folder, "p", paths[2]);
    fill(folder, "r", paths[2]);
    close(outside);
    close(folder);
    const isolet_mount list[] = {{sizeof *list, "p", paths[0], false}, {sizeof *list, "r", paths[1], true}};
    assert_works(mounts_new(list, COUNT_OF(list), &mounts));
    answer = receipts = BUFFER(SIZE_MAX);
    may_spell_secret = memmem(input.data, input.size, SECRET, 3) != NULL;
    uint64_t before = stamps_below(paths[1]) + stamps_below(paths[2]);

    follow(input);

    assert_true(stamps_below(paths[1]) + stamps_below(paths[2]) == before);
    (void)nftw(top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    mounts_release(mounts);
    buffer_clear(&answer);
    buffer_clear(&receipts);
}
