/* The image loader. The input is a script of tests/c/forgery.h's edits to a good image, which is then sealed.
 */
#include "forgery.h"
#include "fs/archive.h"
#include "memory/image.h"
#include "puppet.h"
#include "target.h"

#include <stdlib.h>

static struct buffer original = {.ceiling = SIZE_MAX};

FUZZ_SET_UP
{
    struct sealed file;
    assert_works(puppet_make("", ""));
    assert_works(sealed_open(&file, puppet_path(), "the image"));
    buffer_put_bytes(&original, file.bytes);
    sealed_close(&file);
}

static void read_all_files(const struct archive *archive)
{
    struct archive_entry entry;
    for (uint32_t index = 0; index < archive_count(archive); index++) {
        if (archive_entry(archive, index, &entry)) {
            checksum_of(entry.content, 0);
            assert_true(archive_find(archive, entry.parent, entry.name) < archive_count(archive));
        }
    }
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

static void run_in(isolet_restore restore)
{
    isolet_engine_options options = {
        .size = sizeof options, .image = puppet_path(), .restore = restore, .notice = ignore_notice};
    isolet_engine *engine = NULL;
    isolet_run *run = NULL;
    isolet_status status = isolet_engine_new(&options, &engine);
    if (status == ISOLET_OK) {
        isolet_limits limits = small_limits(engine);
        isolet_run_options script = puppet_options(LITERAL("open `lib/a` 0\nwrite 1 0x30000 9\ngrow 1"));
        script.limits = &limits;
        status = isolet_run_start(engine, &script, &run) ?: drive(run);
    }
    if (status != ISOLET_OK && status != ISOLET_E_IMAGE)
        fail_msg("a forged image gave %d: %s", status, isolet_last_error());
    isolet_run_free(run);
    isolet_engine_free(engine);
}

/* It is parsed on the heap first, where AddressSanitizer knows its end. */
FUZZ_TARGET
{
    struct buffer bytes = BUFFER(SIZE_MAX);
    struct script script = {.text = input};
    struct image image = {0};
    struct archive archive;
    buffer_put_bytes(&bytes, buffer_bytes(&original));
    for (struct command command; script_next(&script, &command);)
        forge_bytes(&bytes, &command);
    char *exact = memcpy(malloc(bytes.size), buffer_bytes(&bytes).data, bytes.size);
    if (image_parse(&image, (isolet_bytes){exact, bytes.size}) == ISOLET_OK &&
        archive_open(&archive, image.archive) == ISOLET_OK) {
        read_all_files(&archive);
        assert_works(sealed_write(puppet_path(), buffer_bytes(&bytes)));
        run_in((isolet_restore)(input.size % (ISOLET_RESTORE_COLD + 1)));
    }
    free(exact);
    buffer_clear(&bytes);
}
