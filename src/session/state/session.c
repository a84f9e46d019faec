/* A session, and its saved form: a header with a checksum, then the journal, any paused turn and any
 * checkpoint, each compressed. docs/sessions.md describes the format. What a release has written must open
 * for ever. */
#include "session/state/session.h"

#include "base/base.h"
#include "run/run.h"
#include "session/state/history.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

/* ---- A session ---- */

isolet_status session_new(isolet_engine *engine, isolet_tools *tools, const isolet_limits *limits,
                          isolet_session **out)
{
    isolet_limits checked;
    TRY(limits_read(&checked, limits));
    isolet_session *session = malloc(sizeof *session);
    if (!session)
        return fail_nomem();
    *session = (isolet_session){.references = 1,
                                .engine = engine,
                                .tools = tools_retain(tools),
                                .limits = checked,
                                .ceiling = checked,
                                .history.journal = BUFFER(checked.journal)};
    *out = session;
    return ISOLET_OK;
}

isolet_status session_adopt(isolet_session *session, struct replay *replay)
{
    if (replay->guest->state != (session->pause.size ? GUEST_BLOCKED : GUEST_IDLE))
        return replay_diverged(replay->turn, "did not stop where it had before");
    session->guest = replay->guest;
    replay->guest = NULL;
    session->history.cost = replay->meter.used;
    return ISOLET_OK;
}

isolet_status session_drop_guest(isolet_session *session)
{
    struct guest *guest = session->guest;
    session->guest = NULL;
    return guest_free(guest);
}

void session_release(isolet_session *session)
{
    if (!session || atomic_fetch_sub(&session->references, 1) > 1)
        return;
    session_drop_guest(session);
    history_clear(&session->history);
    buffer_clear(&session->pause);
    tools_release(session->tools);
    free(session);
}

isolet_status session_check_free(const isolet_session *session)
{
    return session->is_busy ? fail(ISOLET_E_STATE, "the session is in the middle of a turn") : ISOLET_OK;
}

isolet_status session_checkpoint(isolet_session *session, int patience)
{
    bool possible = session->guest && session->guest->state == GUEST_IDLE;
    return possible ? history_checkpoint(&session->history, session->guest, &session->ceiling, patience)
                    : ISOLET_OK;
}

/* ---- A session as bytes ---- */

#define MAGIC "\x89isolet\n"

enum {
    VERSION = 1,
    LEVEL = 1,
    NUMBERS_MAX = 4096, /* bytes of all that is not packed, and of the frames around what is */
    PAUSE_MESSAGES = 16,
};

/* WebAssembly is little-endian, and so is every host that Wasmtime maps its memory on here. */
struct saved_header {
    char magic[sizeof MAGIC - 1];
    uint64_t version, size, checksum;
};

static uint64_t checksum_after_header(isolet_bytes bytes)
{
    return checksum_of(
        (isolet_bytes){bytes.data + sizeof(struct saved_header), bytes.size - sizeof(struct saved_header)},
        0);
}

void saved_seal(char *bytes, size_t size)
{
    struct saved_header header;
    memcpy(&header, bytes, sizeof header);
    header.size = size;
    header.checksum = checksum_after_header((isolet_bytes){bytes, size});
    memcpy(bytes, &header, sizeof header);
}

static void pack(struct buffer *out, isolet_bytes bytes)
{
    buffer_put_number(out, bytes.size);
    if (bytes.size == 0)
        return;
    size_t start = out->size;
    size_t bound = ZSTD_compressBound(bytes.size);
    char *room = buffer_extend(out, bound);
    size_t size = room ? ZSTD_compress(room, bound, bytes.data, bytes.size, LEVEL) : 0;
    if (ZSTD_isError(size))
        out->status = ISOLET_E_NOMEM;
    else if (room)
        buffer_truncate(out, start + size);
}

static void put_checkpoint(struct buffer *out, const struct checkpoint *checkpoint, size_t at)
{
    const struct moment *now = &checkpoint->extras.now;
    const uint64_t numbers[] = {at,
                                checkpoint->turns,
                                (uint64_t)now->monotonic,
                                (uint64_t)now->real,
                                (uint64_t)now->cpu,
                                checkpoint->extras.last_handle};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
    pack(out, buffer_bytes(&checkpoint->pages));
    pack(out, buffer_bytes(&checkpoint->files));
}

isolet_status saved_write(const isolet_session *session, isolet_bytes pause, uint32_t flags,
                          isolet_buffer *out)
{
    const struct history *history = &session->history;
    bool portable = !(flags & ISOLET_DUMP_NOT_PORTABLE);
    if (history->journal.status == ISOLET_E_NOMEM)
        return fail_nomem();
    if (history->journal.status)
        return fail(ISOLET_E_LIMIT,
                    "this turn has outgrown the journal limit, so it cannot be saved until it ends");
    if (portable && history->is_partial)
        return fail(ISOLET_E_LIMIT,
                    "the session has outgrown its journal limit, so it can be saved only for this "
                    "image: dump it with portable=False (ISOLET_DUMP_NOT_PORTABLE)");
    size_t skipped = portable ? 0 : history->checkpoint_at;
    isolet_bytes journal = buffer_bytes(&history->journal);
    const struct checkpoint *checkpoint = history->checkpoint;
    size_t parts =
        journal.size + pause.size + (checkpoint ? checkpoint->pages.size + checkpoint->files.size : 0);
    struct buffer saved = BUFFER(ZSTD_compressBound(parts) + NUMBERS_MAX);
    struct saved_header header = {.version = VERSION};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    buffer_put(&saved, &header, sizeof header);
    buffer_put_string(&saved, session->engine->pool->info.image_id);
    buffer_put_number(&saved, history->is_partial || skipped);
    limits_save(&session->limits, &saved);
    buffer_put_number(&saved, history->turns);
    buffer_put_number(&saved, history->turn_at - skipped);
    pack(&saved, (isolet_bytes){journal.data + skipped, journal.size - skipped});
    pack(&saved, pause);
    if (checkpoint)
        put_checkpoint(&saved, checkpoint, history->checkpoint_at - skipped);
    if (!saved.status)
        saved_seal(saved.data, saved.size);
    return buffer_finish(&saved, "the saved state", out);
}

static isolet_status check_header(isolet_bytes saved)
{
    struct saved_header header;
    if (saved.size == 0 ||
        memcmp(saved.data, MAGIC, saved.size < sizeof header.magic ? saved.size : sizeof header.magic) != 0)
        return fail(ISOLET_E_SAVED, "these bytes are not a saved Isolet run or session");
    if (saved.size < sizeof header)
        return fail(ISOLET_E_SAVED, "the saved state is truncated: it has only %zu bytes", saved.size);
    memcpy(&header, saved.data, sizeof header);
    if (header.version > VERSION)
        return fail(ISOLET_E_SAVED,
                    "the saved state is too new: it has format version %" PRIu64
                    ", and Isolet " ISOLET_VERSION " reads up to %d",
                    header.version, VERSION);
    if (header.size > saved.size)
        return fail(ISOLET_E_SAVED, "the saved state is truncated: it has %zu of %" PRIu64 " bytes",
                    saved.size, header.size);
    if (header.version == 0 || header.size < saved.size || header.checksum != checksum_after_header(saved))
        return fail(ISOLET_E_SAVED, "the saved state was altered: its checksum is wrong");
    return ISOLET_OK;
}

static isolet_status malformed(void)
{
    return fail(ISOLET_E_SAVED, "the saved state is malformed: its parts do not fit together");
}

/* `what` is a limit's name. A forged size costs little, since memory that is never written is never backed.
 */
static isolet_status unpack(struct reader *reader, const char *what, uint64_t limit, uint64_t slack,
                            struct buffer *out)
{
    uint64_t size = reader_number(reader);
    if (reader->failed)
        return malformed();
    if (size == 0)
        return ISOLET_OK;
    if (size > slack && size - slack > limit)
        return fail(ISOLET_E_SAVED,
                    "the saved state is too large: a part of %" PRIu64 " bytes is past the %s limit", size,
                    what);
    size_t packed = ZSTD_findFrameCompressedSize(reader->rest.data, reader->rest.size);
    isolet_bytes frame = reader_take(reader, packed);
    if (reader->failed || ZSTD_getFrameContentSize(frame.data, frame.size) != size)
        return malformed();
    out->ceiling = size;
    char *room = buffer_extend(out, size);
    if (!room)
        return fail_nomem();
    size_t unpacked = ZSTD_decompress(room, size, frame.data, frame.size);
    if (ZSTD_getErrorCode(unpacked) == ZSTD_error_memory_allocation)
        return fail_nomem();
    return unpacked == size ? ISOLET_OK : malformed();
}

static isolet_status read_checkpoint(struct reader *reader, struct history *history,
                                     const isolet_limits *ceiling)
{
    struct checkpoint *checkpoint = history->checkpoint = checkpoint_new();
    if (!checkpoint)
        return fail_nomem();
    uint64_t numbers[6];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = reader_number(reader);
    history->checkpoint_at = numbers[0];
    checkpoint->turns = numbers[1];
    checkpoint->extras =
        (struct guest_extras){moment_clamp(numbers[2], numbers[3], numbers[4]), (uint32_t)numbers[5]};
    uint64_t memory = ceiling->memory < GUEST_MEMORY_MAX ? ceiling->memory : GUEST_MEMORY_MAX;
    TRY(unpack(reader, "memory", memory, PAGES_SLACK, &checkpoint->pages));
    TRY(unpack(reader, "files", ceiling->files, FILES_SLACK, &checkpoint->files));
    return checkpoint->pages.size && !reader->rest.size ? ISOLET_OK : malformed();
}

static isolet_status read_body(struct reader *reader, isolet_session *session, bool has_limits)
{
    struct history *history = &session->history;
    const isolet_limits *ceiling = &session->ceiling;
    const char *image = reader_string(reader);
    history->is_partial = reader_number(reader);
    isolet_limits limits = limits_load(reader, ceiling);
    if (!has_limits)
        session->limits = limits;
    history->turns = reader_number(reader);
    history->turn_at = reader_number(reader);
    TRY(unpack(reader, "journal", ceiling->journal, 0, &history->journal));
    TRY(unpack(reader, "message", PAUSE_MESSAGES * ceiling->message, PAGES_SLACK, &session->pause));
    bool same_image = strcmp(image, session->engine->pool->info.image_id) == 0;
    if (history->is_partial && !same_image)
        return fail(ISOLET_E_SAVED,
                    "the state was saved with portable=False, for the image %.32s; this is %s", image,
                    session->engine->pool->info.image_id);
    if (same_image && reader->rest.size)
        TRY(read_checkpoint(reader, history, ceiling));
    if (history->checkpoint_at > history->turn_at || history->turn_at > history->journal.size ||
        (history->turn_at < history->journal.size) != (session->pause.size > 0) ||
        (history->is_partial && !history->checkpoint))
        return malformed();
    return ISOLET_OK;
}

isolet_status saved_read(isolet_engine *engine, isolet_bytes saved, isolet_tools *tools,
                         const isolet_limits *limits, isolet_session **out)
{
    isolet_session *session = NULL;
    TRY(check_header(saved));
    TRY(session_new(engine, tools, limits, &session));
    struct reader reader = {saved, false};
    reader_take(&reader, sizeof(struct saved_header));
    isolet_status status = read_body(&reader, session, limits != NULL);
    if (status == ISOLET_OK)
        *out = session;
    else
        session_release(session);
    return status;
}
