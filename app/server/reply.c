/* The body and the status of a reply.
 *
 * JSON can be six times the size of its content, and a hole in a file has no content at all. So a large body
 * is compressed as it is written, and is expanded a piece at a time as its client takes it. A waiting run
 * keeps its latest reply and may send it on many connections, which all share this one copy. */
#include "server/reply.h"

#include "common/support.h"
#include "server/memory.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

/* ---- Bodies ---- */

/* Level 1 is the quickest that takes back what Base64 adds. */
enum { PIECE = 64 << 10, LEVEL = 1 };

struct reply {
    unsigned holders;
    char *packed; /* a Zstandard frame for each whole piece */
    size_t packed_size;
    uint64_t pieces;
    uint64_t promised;
    uint64_t most;         /* of `packed_size` */
    struct evbuffer *text; /* what follows the last whole piece */
    ZSTD_CCtx *packer;
};

bool reply_is_whole(const struct reply *reply)
{
    return reply->packed_size <= reply->most;
}

uint64_t reply_cost(const struct reply *reply)
{
    return reply->packed_size;
}

uint64_t reply_memory(const struct reply *reply)
{
    return reply->packed_size + evbuffer_get_length(reply->text);
}

static void pack_piece(struct reply *reply)
{
    const size_t room = ZSTD_COMPRESSBOUND(PIECE);
    if (!reply->packer)
        reply->packer = must(ZSTD_createCCtx());
    if (!reply->pieces) {
        uint64_t allowed = memory_for_a_reply();
        reply->most = allowed > reply->promised ? allowed : reply->promised;
    }
    reply->packed = reallocate(reply->packed, reply->packed_size + room);
    size_t size = ZSTD_compressCCtx(reply->packer, reply->packed + reply->packed_size, room,
                                    evbuffer_pullup(reply->text, PIECE), PIECE, LEVEL);
    must(ZSTD_isError(size) ? NULL : reply); /* it has room enough, so only memory can be lacking */
    reply->packed_size += size;
    reply->pieces++;
}

static void on_change(struct evbuffer *text, const struct evbuffer_cb_info *change, void *reply)
{
    while (change->n_added && evbuffer_get_length(text) >= PIECE) {
        if (reply_is_whole(reply))
            pack_piece(reply);
        evbuffer_drain(text, PIECE);
    }
}

struct reply *reply_new(void)
{
    struct reply *reply = allocate(sizeof *reply);
    *reply = (struct reply){.holders = 1, .promised = UINT64_MAX, .most = UINT64_MAX, .text = evbuffer_new()};
    evbuffer_add_cb(reply->text, on_change, reply);
    return reply;
}

struct evbuffer *reply_text(struct reply *reply)
{
    return reply->text;
}

void reply_restart(struct reply *reply, uint64_t promised)
{
    evbuffer_drain(reply->text, SIZE_MAX);
    free(reply->packed);
    *reply = (struct reply){
        .holders = 1, .promised = promised, .most = UINT64_MAX, .text = reply->text, .packer = reply->packer};
}

/* The buffer may have grown far past the little that is left in it, so that moves to a new one. */
void reply_seal(struct reply *reply)
{
    if (!reply->packer)
        return;
    struct evbuffer *rest = evbuffer_new();
    evbuffer_add(rest, bytes_of(reply->text).data, evbuffer_get_length(reply->text));
    evbuffer_free(reply->text);
    reply->text = rest;
    ZSTD_freeCCtx(reply->packer);
    reply->packer = NULL;
}

struct reply *reply_share(struct reply *reply)
{
    reply->holders++;
    return reply;
}

void reply_release(struct reply *reply)
{
    if (!reply || --reply->holders)
        return;
    ZSTD_freeCCtx(reply->packer);
    evbuffer_free(reply->text);
    free(reply->packed);
    free(reply);
}

uint64_t reply_size(const struct reply *reply)
{
    return reply->pieces * PIECE + evbuffer_get_length(reply->text);
}

bool reply_is_large(const struct reply *reply)
{
    return reply && reply->packed_size > PIECE;
}

bool reply_read(const struct reply *reply, size_t *place, struct evbuffer *out)
{
    if (*place == reply->packed_size) {
        evbuffer_add(out, bytes_of(reply->text).data, evbuffer_get_length(reply->text));
        return false;
    }
    struct evbuffer_iovec room;
    const char *frame = reply->packed + *place;
    size_t size = ZSTD_findFrameCompressedSize(frame, reply->packed_size - *place);
    evbuffer_reserve_space(out, PIECE, &room, 1);
    room.iov_len = ZSTD_decompress(room.iov_base, PIECE, frame, size);
    must(room.iov_len == PIECE ? room.iov_base : NULL);
    evbuffer_commit_space(out, &room, 1);
    *place += size;
    return true;
}

void reply_pack(const struct reply *reply, struct evbuffer *out)
{
    struct evbuffer_iovec room;
    isolet_bytes rest = bytes_of(reply->text);
    if (reply->packed_size)
        evbuffer_add(out, reply->packed, reply->packed_size);
    evbuffer_reserve_space(out, (ssize_t)ZSTD_compressBound(rest.size), &room, 1);
    room.iov_len = ZSTD_compress(room.iov_base, room.iov_len, rest.data, rest.size, LEVEL);
    must(ZSTD_isError(room.iov_len) ? NULL : out);
    evbuffer_commit_space(out, &room, 1);
}

struct reply *reply_unpack(isolet_bytes frames)
{
    struct reply *reply = reply_new();
    char piece[PIECE];
    while (frames.size) {
        size_t size = ZSTD_findFrameCompressedSize(frames.data, frames.size);
        size_t got = ZSTD_isError(size) ? size : ZSTD_decompress(piece, sizeof piece, frames.data, size);
        if (ZSTD_isError(got)) {
            reply_release(reply);
            return NULL;
        }
        evbuffer_add(reply->text, piece, got);
        frames = (isolet_bytes){frames.data + size, frames.size - size};
    }
    reply_seal(reply);
    return reply;
}

/* ---- Statuses ---- */

#define STATUS_TEXT(name, ...) {__VA_ARGS__},
const struct status_text status_texts[STATUS_COUNT] = {STATUSES(STATUS_TEXT)};

struct reply *status_refusal(enum status status)
{
    struct reply *reply = reply_new();
    result_put_refusal(sink_for(reply_text(reply)), status_texts[status].code, isolet_text(problem_text()));
    put_text(reply_text(reply), "\n");
    return reply;
}

enum status status_of(isolet_status status)
{
    if (status == ISOLET_OK)
        return STATUS_OK;
    problem("%s", isolet_last_error());
    switch (status) {
    case ISOLET_E_ARGUMENT:
    case ISOLET_E_SAVED:
    case ISOLET_E_MODULE:
        return STATUS_BAD_REQUEST;
    case ISOLET_E_STATE:
    case ISOLET_E_DIVERGED:
        return STATUS_CONFLICT;
    case ISOLET_E_LIMIT:
        return STATUS_TOO_LARGE;
    case ISOLET_E_NOMEM:
        return STATUS_OVERLOADED;
    default:
        complain("%s", problem_text());
        return STATUS_HOST_FAILURE;
    }
}
