/* WASI calls. The input is a script of calls by name, with `store AT NUMBER` for their structs, `turn`, and
 * `reload`. Whatever they leave can be saved and loaded, and its changes name only paths below the workspace.
 */
#include "base/base.h"
#include "script.h"
#include "target.h"
#include "wasi_guest.h"

enum { MEMORY = 1 << 18, SCRIPT_AT = 1 << 17, FILES = 1 << 18 };

static void check_changes(const struct wasi_guest *guest)
{
    struct buffer changes = BUFFER(SIZE_MAX);
    uint64_t total = 0;
    assert_works(wasi_changes(guest->isolate.wasi, &changes));
    for (struct reader reader = {buffer_bytes(&changes), false}; reader.rest.size;) {
        isolet_file file = {.path = reader_string(&reader)};
        total += reader_number(&reader) ? reader_field(&reader).size : 0;
        assert_false(reader.failed);
        assert_works(wasi_check_files(&file, 1, 0));
    }
    assert_true(total <= FILES);
    buffer_clear(&changes);
}

FUZZ_TARGET
{
    struct wasi_setup setup = {.args = LITERAL("a\0"), .env = LITERAL("A=1\0"), .input = LITERAL("input")};
    struct wasi_guest *guest = wasi_guest_new(setup, MEMORY, FILES);
    struct script script = {.text = {input.data, size_min(input.size, MEMORY - SCRIPT_AT)},
                            .address = SCRIPT_AT};
    memcpy(guest->memory + SCRIPT_AT, input.data, script.text.size);
    for (struct command command; script_next(&script, &command);) {
        if (wasi_find_call(command.name)) {
            wasi_guest_call(guest, command.name, command.numbers);
        } else if (command_is(&command, "store")) {
            memcpy(guest->memory + command.numbers[0] % SCRIPT_AT, &command.numbers[1], sizeof(uint64_t));
        } else if (command_is(&command, "reload")) {
            wasi_guest_reload(guest);
        } else if (command_is(&command, "turn")) {
            check_changes(guest);
            wasi_guest_begin_turn(guest, NULL, 0);
        }
    }
    check_changes(guest);
    wasi_guest_reload(guest);
    wasi_guest_free(guest);
}
