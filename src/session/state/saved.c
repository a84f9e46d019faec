/* Writes and reads saved state. It is one or more pieces, each with a header and a checksum. The first holds
 * a whole session, and each later one what was added since. A piece ends in a mark, which is all that the
 * writer of the next needs to know. What a release has written must open for ever. */
#include "session/state/saved.h"

#include "base/base.h"
#include "run/run.h"
#include "session/state/summary.h"

#include <inttypes.h>
#include <stddef.h>
#include <zstd.h>
#include <zstd_errors.h>

#define MAGIC "\x89isolet\n"

enum {
    VERSION = 2,
    LEVEL = 1,
    NUMBERS_MAX = 4096,   /* bytes of all that is not packed, and of the frames around what is */
    TOOLS_MAX = 16 << 20, /* bytes in a checkpoint; a guest with more is told of them again */
};

/* WebAssembly is little-endian, and so is every host that Wasmtime maps its memory on here. */
struct saved_header {
    char magic[sizeof MAGIC - 1];
    uint64_t version, size, checksum;
};

struct mark {
    uint64_t first;          /* turns that come before the saved journal; 0 if the state is portable */
    uint64_t turns, lineage; /* of the history */
    uint64_t checkpoint;     /* tells one from another; 0 for none */
    uint64_t checksum;       /* of those */
};

static uint64_t checksum_of_mark(const struct mark *mark)
{
    return checksum_of((isolet_bytes){(const char *)mark, offsetof(struct mark, checksum)}, VERSION) | 1;
}

/* False if the bytes do not end in one. */
static bool read_mark(isolet_bytes bytes, struct mark *mark)
{
    *mark = (struct mark){0};
    if (bytes.size >= sizeof *mark)
        memcpy(mark, bytes.data + bytes.size - sizeof *mark, sizeof *mark);
    return mark->checksum == checksum_of_mark(mark);
}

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

static uint64_t pages_max(const isolet_limits *ceiling)
{
    return size_min(ceiling->memory, GUEST_MEMORY_MAX) + PAGES_SLACK;
}

static uint64_t files_max(const isolet_limits *ceiling)
{
    return buffer_bound(files_ceiling(ceiling), 1, FILES_SLACK);
}

uint64_t saved_size_max(const isolet_limits *ceiling)
{
    const uint64_t parts[] = {ceiling->journal, ceiling->journal,   pause_size_max(ceiling),
                              SUMMARY_MAX,      pages_max(ceiling), files_max(ceiling),
                              TOOLS_MAX,        SURROUNDINGS_MAX,   SURROUNDINGS_MAX};
    uint64_t size = NUMBERS_MAX;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        size = buffer_bound(ZSTD_COMPRESSBOUND(size_min(parts[i], INT64_MAX / 2)), 1, size);
    return size;
}

/* ---- Writing ---- */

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

static void pack_turns(struct buffer *out, const struct history *history, uint64_t skipped)
{
    struct buffer list = {0};
    struct buffer all = BUFFER(history->size);
    isolet_status status = history_list(history, skipped, &list);
    for (size_t i = 0; i < list.size / sizeof(struct buffer *); i++)
        buffer_put_bytes(&all, buffer_bytes(((const struct buffer **)list.data)[i]));
    pack(out, buffer_bytes(&all));
    out->status = status ?: all.status ?: out->status;
    buffer_clear(&list);
    buffer_clear(&all);
}

static void put_checkpoint(struct buffer *out, const struct checkpoint *checkpoint)
{
    const struct moment *now = &checkpoint->extras.now;
    bool has_tools = checkpoint->tools && checkpoint->tools->saved.size <= TOOLS_MAX;
    const uint64_t numbers[] = {has_tools,           checkpoint->turns,  (uint64_t)now->monotonic,
                                (uint64_t)now->real, (uint64_t)now->cpu, checkpoint->extras.last_handle};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
    pack(out, buffer_bytes(&checkpoint->pages));
    pack(out, buffer_bytes(&checkpoint->files));
    if (has_tools)
        pack(out, buffer_bytes(&checkpoint->tools->saved));
}

static isolet_status check_savable(const struct history *history, bool portable)
{
    if (history->journal.status == ISOLET_E_NOMEM)
        return fail_nomem();
    if (history->journal.status)
        return fail(ISOLET_E_LIMIT,
                    "this turn has outgrown the journal limit, so it cannot be saved until it ends");
    if (portable && history->is_partial)
        return fail(ISOLET_E_LIMIT,
                    "the session has outgrown its journal limit, so it can be saved only for this "
                    "image: dump it with portable=False (ISOLET_DUMP_NOT_PORTABLE)");
    return ISOLET_OK;
}

static struct mark mark_of(const struct history *history, const char *image, bool portable)
{
    uint64_t turns = history_checkpoint_turns(history);
    struct mark mark = {.first = portable ? 0 : turns,
                        .turns = history->turns,
                        .lineage = history->lineage,
                        .checkpoint = history->checkpoint ? checksum_of(bytes_from(image), turns) | 1 : 0};
    mark.checksum = checksum_of_mark(&mark);
    return mark;
}

/* The mark that the new piece follows. For a piece that stands alone, one without a checksum. */
static isolet_status find_start(const struct history *history, const struct mark *end, isolet_bytes earlier,
                                struct mark *start)
{
    uint64_t lineage = 0;
    bool has_mark = read_mark(earlier, start);
    if (has_mark && start->first == end->first && (!end->first || start->checkpoint == end->checkpoint) &&
        history_lineage(history, start->turns, &lineage) && lineage == start->lineage)
        return ISOLET_OK;
    *start = (struct mark){.turns = end->first};
    history_lineage(history, end->first, &start->lineage);
    struct saved_header header = {0};
    if (earlier.size >= sizeof header)
        memcpy(&header, earlier.data, sizeof header);
    if (has_mark || earlier.size == 0 || (header.version == 1 && header.size == earlier.size))
        return ISOLET_OK;
    return fail(ISOLET_E_SAVED, "the earlier bytes do not end as a saved Isolet session does");
}

isolet_status saved_write(const isolet_session *session, isolet_bytes pause, isolet_bytes earlier,
                          uint32_t flags, isolet_buffer *out)
{
    const struct history *history = &session->history;
    const char *image = history_is_foreign(history) ? history->image : session->engine->pool->info.image_id;
    bool portable = !(flags & ISOLET_DUMP_NOT_PORTABLE);
    struct mark start;
    struct mark end = mark_of(history, image, portable);
    TRY(check_savable(history, portable));
    TRY(find_start(history, &end, earlier, &start));
    struct buffer saved = BUFFER(saved_size_max(&session->ceiling));
    struct saved_header header = {.version = VERSION};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    buffer_put(&saved, &header, sizeof header);
    buffer_put_number(&saved, start.checksum);
    buffer_put_number(&saved, start.lineage);
    pack_turns(&saved, history, start.turns);
    bool has_checkpoint = end.checkpoint && end.checkpoint != start.checkpoint;
    buffer_put_number(&saved, has_checkpoint);
    if (has_checkpoint)
        put_checkpoint(&saved, history->checkpoint);
    buffer_put_string(&saved, image);
    limits_save(&session->limits, &saved);
    buffer_put_number(&saved, history->excused);
    pack(&saved, buffer_bytes(&history->journal));
    pack(&saved, pause);
    pack(&saved, buffer_bytes(&session->summary));
    if (session->env.size || session->receipts.size) {
        pack(&saved, buffer_bytes(&session->env));
        pack(&saved, buffer_bytes(&session->receipts));
    }
    buffer_put(&saved, &end, sizeof end);
    if (!saved.status)
        saved_seal(saved.data, saved.size);
    return buffer_finish(&saved, "the saved state", out);
}

/* ---- Reading: what both formats share ---- */

static isolet_status malformed(void)
{
    return fail(ISOLET_E_SAVED, "the saved state is malformed: its parts do not fit together");
}

/* Skips a packed part, and lends its frame. */
static isolet_bytes take_frame(struct reader *reader, uint64_t *size)
{
    *size = reader_number(reader);
    return reader_take(reader,
                       *size ? ZSTD_findFrameCompressedSize(reader->rest.data, reader->rest.size) : 0);
}

/* `what` is a limit's name. A forged size costs little, since memory that is never written is never backed.
 */
static isolet_status unpack(struct reader *reader, const char *what, uint64_t most, struct buffer *out)
{
    uint64_t size = 0;
    isolet_bytes frame = take_frame(reader, &size);
    if (size > most)
        return fail(ISOLET_E_SAVED,
                    "the saved state is too large: a part of %" PRIu64 " bytes is past the %s limit", size,
                    what);
    if (reader->failed || (size && ZSTD_getFrameContentSize(frame.data, frame.size) != size))
        return malformed();
    if (size == 0)
        return ISOLET_OK;
    out->ceiling = size;
    char *room = buffer_extend(out, size);
    if (!room)
        return fail_nomem();
    size_t unpacked = ZSTD_decompress(room, size, frame.data, frame.size);
    if (ZSTD_getErrorCode(unpacked) == ZSTD_error_memory_allocation)
        return fail_nomem();
    return unpacked == size ? ISOLET_OK : malformed();
}

/* Adds the whole turns at the start of `journal`. `*end` becomes where they end. */
static isolet_status add_turns(struct history *history, const struct buffer *journal, size_t *end)
{
    struct record record;
    *end = 0;
    for (struct cursor cursor = {journal, 0}; cursor.at < journal->size;) {
        bool is_first = cursor.at == *end;
        cursor.at = cursor_peek(&cursor, &record);
        if (record.type == RECORD_BROKEN || is_first != (record.type == RECORD_TURN) ||
            (is_first && record.turn.seed.size != sizeof(struct sha256)))
            return fail(ISOLET_E_SAVED, "the saved journal is wrong after turn %" PRIu64, history->turns);
        if (!record_ends_turn(&record))
            continue;
        TRY(history_add_turn(history, (isolet_bytes){journal->data + *end, cursor.at - *end}));
        *end = cursor.at;
    }
    return ISOLET_OK;
}

enum { CHECKPOINT_NUMBERS = 6 };

/* `*first` becomes its first number, whose meaning differs between the formats. */
static isolet_status read_checkpoint(struct reader *reader, isolet_session *session, uint64_t *first)
{
    struct checkpoint *checkpoint = session->history.checkpoint = checkpoint_new();
    if (!checkpoint)
        return fail_nomem();
    uint64_t numbers[CHECKPOINT_NUMBERS];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = reader_number(reader);
    *first = numbers[0];
    checkpoint->turns = numbers[1];
    checkpoint->extras =
        (struct guest_extras){moment_clamp(numbers[2], numbers[3], numbers[4]), (uint32_t)numbers[5]};
    TRY(unpack(reader, "memory", pages_max(&session->ceiling), &checkpoint->pages));
    TRY(unpack(reader, "files", files_max(&session->ceiling), &checkpoint->files));
    return checkpoint->pages.size ? ISOLET_OK : malformed();
}

static isolet_status set_image(isolet_session *session, const char *image)
{
    const char *ours = session->engine->pool->info.image_id;
    if (strcmp(image, ours) == 0)
        return ISOLET_OK;
    if (session->history.is_partial)
        return fail(ISOLET_E_SAVED,
                    "the state was saved with portable=False, for the image %.32s; this is %s", image, ours);
    if (strlen(image) != sizeof session->history.image - 1)
        return malformed();
    memcpy(session->history.image, image, sizeof session->history.image);
    return ISOLET_OK;
}

/* ---- Reading format 1 ---- */

/* Format 1 names only the id of its image. Unless that is one that the release shipped, the best guess is an
 * image like this one. */
static uint8_t first_turn_flags(const isolet_session *session)
{
    const char *image = session->history.image;
    uint8_t ours = session->engine->pool->seeds_numpy ? TURN_SEEDED_NUMPY : 0;
    if (strcmp(image, "e810f93f75ede4c9") == 0)
        return 0;
    if (strcmp(image, "bce1903553e1a944") == 0)
        return TURN_SEEDED_NUMPY;
    return history_is_foreign(&session->history) ? ours | TURN_STREAM_GUESSED : ours;
}

/* The flags are the last of a TURN record's numbers, and stay one byte long. */
static void add_first_flags(struct buffer *journal, uint8_t flags)
{
    struct reader reader = {buffer_bytes(journal), false};
    for (int i = 0; i < 3; i++)
        reader_number(&reader);
    if (reader.rest.size)
        ((uint8_t *)journal->data)[journal->size - reader.rest.size] |= flags;
}

/* Its checkpoint does not hold the tools, but the last turn that declared them does. */
static isolet_status recall_tools(struct checkpoint *checkpoint, const struct buffer *journal, size_t end)
{
    struct record record = {.type = RECORD_TURN};
    isolet_bytes tools = {0};
    for (struct cursor cursor = {journal, 0};
         cursor.at < size_min(end, journal->size) && record.type != RECORD_BROKEN;) {
        cursor.at = cursor_peek(&cursor, &record);
        if (record.type == RECORD_TURN && (record.turn.flags & TURN_DECLARES))
            tools = record.turn.tools;
    }
    return tools.data ? tools_load(tools, &checkpoint->tools) : ISOLET_OK;
}

/* All of its journal is one part, which is first read into the place of the turn in progress. */
static isolet_status read_format_1(struct reader *reader, isolet_session *session)
{
    struct history *history = &session->history;
    struct buffer *journal = &history->journal;
    const char *image = reader_string(reader);
    history->is_partial = reader_number(reader);
    session->limits = limits_load(reader, &session->ceiling);
    uint64_t turns = reader_number(reader);
    uint64_t turn_at = reader_number(reader);
    TRY(unpack(reader, "journal", session->ceiling.journal, journal));
    TRY(unpack(reader, "message", pause_size_max(&session->ceiling), &session->pause));
    TRY(set_image(session, image));
    if (!history_is_foreign(history) && reader->rest.size) {
        uint64_t checkpoint_at = 0;
        TRY(read_checkpoint(reader, session, &checkpoint_at));
        TRY(reader->rest.size ? malformed() : recall_tools(history->checkpoint, journal, checkpoint_at));
    }
    if (history->is_partial)
        history->lineage =
            checksum_of(history->checkpoint ? buffer_bytes(&history->checkpoint->pages) : LITERAL(""), 0);
    else
        add_first_flags(journal, first_turn_flags(session));
    history->turns = history->is_partial ? history_checkpoint_turns(history) : 0;
    size_t end = 0;
    TRY(add_turns(history, journal, &end));
    struct buffer all = *journal;
    *journal = buffer_copy((isolet_bytes){buffer_bytes(&all).data + end, all.size - end});
    buffer_clear(&all);
    TRY(buffer_check(journal, "the journal"));
    return history->turns == turns && end == turn_at ? ISOLET_OK : malformed();
}

/* ---- Reading format 2 ---- */

/* The pieces that are left of some saved bytes. */
struct pieces {
    isolet_bytes all;
    size_t at;
    struct saved_header header; /* of the one last taken */
};

/* Returns what follows the next piece's header. */
static struct reader take_piece(struct pieces *pieces)
{
    memcpy(&pieces->header, pieces->all.data + pieces->at, sizeof pieces->header);
    pieces->at += pieces->header.size;
    size_t size = pieces->header.size - sizeof pieces->header;
    return (struct reader){{pieces->all.data + pieces->at - size, size}, false};
}

static void skip_checkpoint(struct reader *reader)
{
    uint64_t size = 0;
    bool has_tools = reader_number(reader);
    for (int i = 1; i < CHECKPOINT_NUMBERS; i++)
        reader_number(reader);
    for (int i = 0; i < 2 + has_tools; i++)
        take_frame(reader, &size);
}

static isolet_status read_checkpoint_and_tools(struct reader *reader, isolet_session *session)
{
    uint64_t has_tools = 0;
    struct buffer tools = {0};
    TRY(read_checkpoint(reader, session, &has_tools));
    if (!has_tools)
        return ISOLET_OK;
    isolet_status status = unpack(reader, "tools", TOOLS_MAX, &tools)
                               ?: tools_load(buffer_bytes(&tools), &session->history.checkpoint->tools);
    buffer_clear(&tools);
    return status;
}

static isolet_status read_turns(struct reader *reader, isolet_session *session)
{
    struct buffer journal = {0};
    size_t end = 0;
    isolet_status status =
        unpack(reader, "journal", session->ceiling.journal - session->history.size, &journal)
            ?: add_turns(&session->history, &journal, &end);
    if (status == ISOLET_OK && end != journal.size)
        status = malformed();
    buffer_clear(&journal);
    return status;
}

/* Every piece has this, and only the last one's counts. */
static isolet_status read_present(struct reader *reader, isolet_session *session)
{
    const isolet_limits *ceiling = &session->ceiling;
    const char *image = reader_string(reader);
    session->limits = limits_load(reader, ceiling);
    session->history.excused = size_min(reader_number(reader), session->history.turns + 1);
    TRY(unpack(reader, "journal", ceiling->journal, &session->history.journal));
    TRY(unpack(reader, "message", pause_size_max(ceiling), &session->pause));
    TRY(unpack(reader, "summary", SUMMARY_MAX, &session->summary));
    if (reader->rest.size > sizeof(struct mark)) {
        TRY(unpack(reader, "environment", SURROUNDINGS_MAX, &session->env));
        TRY(unpack(reader, "receipts", SURROUNDINGS_MAX, &session->receipts));
        session->env.ceiling = session->receipts.ceiling = SURROUNDINGS_MAX;
    }
    return reader->rest.size == sizeof(struct mark) ? set_image(session, image) : malformed();
}

static isolet_status read_format_2(struct pieces *pieces, isolet_session *session)
{
    struct history *history = &session->history;
    struct mark mark = {0};
    struct reader reader = {0};
    struct reader checkpoint = {0};
    uint64_t checkpoint_id = 0;
    while (pieces->at < pieces->all.size) {
        size_t at = pieces->at;
        uint64_t last_checksum = pieces->header.checksum;
        struct reader next = take_piece(pieces);
        if (mark.checksum && pieces->header.checksum == last_checksum)
            continue; /* an append that was tried twice */
        reader = next;
        uint64_t follows = reader_number(&reader);
        uint64_t lineage = reader_number(&reader);
        if (follows != mark.checksum)
            return fail(
                ISOLET_E_SAVED,
                "the saved state lacks a piece, or has one out of place; only its first %zu bytes are whole",
                at);
        if (!read_mark(reader.rest, &mark) || mark.first > INT64_MAX)
            return malformed();
        if (!follows)
            *history =
                (struct history){.turns = mark.first, .lineage = lineage, .is_partial = mark.first > 0};
        TRY(read_turns(&reader, session));
        if (reader_number(&reader)) {
            checkpoint = reader;
            checkpoint_id = mark.checkpoint;
            skip_checkpoint(&reader);
        }
    }
    TRY(read_present(&reader, session));
    if (!history_is_foreign(history) && mark.checkpoint && mark.checkpoint == checkpoint_id)
        TRY(read_checkpoint_and_tools(&checkpoint, session));
    return ISOLET_OK;
}

/* ---- Reading ---- */

/* `at` is where the piece starts. */
static isolet_status check_piece(isolet_bytes saved, size_t at)
{
    struct saved_header header = {0};
    isolet_bytes rest = {saved.data + at, saved.size - at};
    bool has_magic = rest.size && memcmp(rest.data, MAGIC, size_min(rest.size, sizeof header.magic)) == 0;
    if (!has_magic && at == 0)
        return fail(ISOLET_E_SAVED, "these bytes are not a saved Isolet run or session");
    if (has_magic && rest.size >= sizeof header)
        memcpy(&header, rest.data, sizeof header);
    if (header.version > VERSION)
        return fail(ISOLET_E_SAVED,
                    "the saved state is too new: it has format version %" PRIu64
                    ", and Isolet " ISOLET_VERSION " reads up to %d",
                    header.version, VERSION);
    bool is_short = has_magic && (rest.size < sizeof header || header.size > rest.size);
    if (is_short && at == 0 && header.size == 0)
        return fail(ISOLET_E_SAVED, "the saved state is truncated: it has only %zu bytes", rest.size);
    if (is_short && at == 0)
        return fail(ISOLET_E_SAVED, "the saved state is truncated: it has %zu of %" PRIu64 " bytes",
                    rest.size, header.size);
    if (!is_short && header.version && header.size >= sizeof header &&
        header.checksum == checksum_after_header((isolet_bytes){rest.data, header.size}))
        return ISOLET_OK;
    const char *fault = is_short ? "is truncated" : "was altered: its checksum is wrong";
    return at ? fail(ISOLET_E_SAVED, "the saved state %s; only its first %zu bytes are whole", fault, at)
              : fail(ISOLET_E_SAVED, "the saved state %s", fault);
}

/* Checks every piece, and goes to the last one that stands alone. */
static isolet_status find_first_piece(struct pieces *pieces)
{
    size_t first = 0;
    do {
        size_t at = pieces->at;
        TRY(check_piece(pieces->all, at));
        struct reader reader = take_piece(pieces);
        if (pieces->header.version == 1 || reader_number(&reader) == 0)
            first = at;
    } while (pieces->at < pieces->all.size);
    pieces->at = first;
    return ISOLET_OK;
}

static isolet_status read_pieces(struct pieces *pieces, isolet_session *session)
{
    const struct history *history = &session->history;
    struct pieces after_first = *pieces;
    struct reader first = take_piece(&after_first);
    if (after_first.header.version == 1)
        TRY(after_first.at == pieces->all.size ? read_format_1(&first, session) : malformed());
    else
        TRY(read_format_2(pieces, session));
    uint64_t kept = 0;
    for (const struct past_turn *turn = history->last; turn; turn = turn->previous)
        kept++;
    uint64_t start = history_checkpoint_turns(history);
    bool fits = start <= history->turns && history->turns - start <= kept &&
                (start || !history->checkpoint) && (history->checkpoint || !history->is_partial) &&
                !history->journal.size == !session->pause.size;
    return fits ? ISOLET_OK : malformed();
}

isolet_status saved_read(isolet_engine *engine, isolet_bytes saved, isolet_tools *tools,
                         const isolet_limits *limits, isolet_session **out)
{
    isolet_session *session = NULL;
    struct pieces pieces = {.all = saved};
    TRY(find_first_piece(&pieces));
    TRY(session_new(engine, tools, limits, &session));
    isolet_status status = read_pieces(&pieces, session);
    if (limits)
        session->limits = session->ceiling;
    if (status == ISOLET_OK)
        *out = session;
    else
        session_release(session);
    return status;
}
