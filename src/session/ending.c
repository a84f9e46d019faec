#include "session/ending.h"

#include "base/error.h"
#include "base/json.h"

#define REPEATS "the value holds a dict with the same key twice"

struct ending {
    yyjson_doc *doc;
    yyjson_val *status; /* NULL for a plain success */
    isolet_bytes value;
    bool has_repeats; /* see json_split */
};

/* Fails with ISOLET_E_ARGUMENT or ISOLET_E_NOMEM. */
static isolet_status parse(const struct guest *guest, struct ending *ending)
{
    isolet_bytes parts[2];
    *ending = (struct ending){.value = buffer_bytes(&guest->spine.final_value)};
    if (ending->value.size)
        return json_check(ending->value, YYJSON_TYPE_NONE, "the final answer");
    TRY(json_split(buffer_bytes(&guest->exchange.reply), parts, 2, &ending->has_repeats));
    if (*parts[0].data != '{' || parts[1].size > guest->spine.limits.message + sizeof "null")
        return ISOLET_E_ARGUMENT;
    ending->value = parts[1];
    if (bytes_equal(parts[0], LITERAL("{}")))
        return ISOLET_OK;
    ending->doc = yyjson_read(parts[0].data, parts[0].size, YYJSON_READ_BIGNUM_AS_RAW);
    ending->status = yyjson_doc_get_root(ending->doc);
    return ending->status ? ISOLET_OK : ISOLET_E_NOMEM;
}

static isolet_bytes text_of(const struct ending *ending, const char *key)
{
    yyjson_val *value = yyjson_obj_get(ending->status, key);
    return yyjson_is_str(value) ? (isolet_bytes){yyjson_get_str(value), yyjson_get_len(value)} : LITERAL("");
}

static bool has(const struct ending *ending, const char *key)
{
    return yyjson_is_true(yyjson_obj_get(ending->status, key));
}

isolet_status ending_digest(const struct guest *guest, uint64_t *out)
{
    struct ending ending;
    uint64_t digest = spine_digest(&guest->spine);
    isolet_status parsed = parse(guest, &ending);
    if (parsed == ISOLET_OK) {
        /* A repr may hold an address. */
        if (!has(&ending, "repr"))
            digest = checksum_of(ending.value, digest);
        digest = checksum_of(text_of(&ending, "type"), digest);
    }
    yyjson_doc_free(ending.doc);
    *out = digest;
    return parsed == ISOLET_E_NOMEM ? fail_nomem() : ISOLET_OK;
}

/* The first release's guest raised one of these over a value that was too large, too deep or a cycle. */
static bool failed_over_its_value(const struct guest *guest, uint64_t digest)
{
    uint64_t without_value = checksum_of(LITERAL("null"), spine_digest(&guest->spine));
    return digest == checksum_of(LITERAL("ValueError"), without_value) ||
           digest == checksum_of(LITERAL("RecursionError"), without_value);
}

isolet_status ending_compare(const struct guest *guest, uint64_t recorded, bool *is_same)
{
    uint64_t digest = 0;
    TRY(ending_digest(guest, &digest));
    bool gave_repr = digest == checksum_of(LITERAL(""), spine_digest(&guest->spine));
    *is_same = digest == recorded || (gave_repr && failed_over_its_value(guest, recorded));
    return ISOLET_OK;
}

void ending_describe_failure(const struct guest *guest, struct buffer *out)
{
    if (guest->fault)
        buffer_put_bytes(out, bytes_from(guest->fault));
    else
        isolate_describe_trap(&guest->instance->isolate, out);
}

/* `fault` is NULL for the guest's own. */
static isolet_status report_crash(const struct guest *guest, const char *fault, isolet_run *run)
{
    struct buffer message = TRUSTED_BUFFER;
    buffer_put_bytes(&message, LITERAL("the guest crashed: "));
    if (fault)
        buffer_put_bytes(&message, bytes_from(fault));
    else
        ending_describe_failure(guest, &message);
    run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("Crash"), buffer_bytes(&message), LITERAL(""));
    isolet_status status = buffer_check(&message, "the message");
    buffer_clear(&message);
    return status;
}

static void report_exception(const struct ending *ending, isolet_run *run)
{
    isolet_bytes message = text_of(ending, "message");
    bool memory = has(ending, "memory");
    char words[160];
    if (memory && message.size == 0)
        message = run_describe_memory(run, words, sizeof words);
    run_set_error(run, memory ? ISOLET_OUTCOME_MEMORY : ISOLET_OUTCOME_EXCEPTION, text_of(ending, "type"),
                  message, text_of(ending, "traceback"));
    int64_t code = yyjson_get_sint(yyjson_obj_get(ending->status, "exit"));
    if (code)
        run->result.exit_code = code;
}

isolet_status ending_report(const struct guest *guest, isolet_run *run)
{
    if (guest->state == GUEST_FAILED && guest_lacks_memory(guest)) {
        run_set_stopped(run, ISOLET_OUTCOME_MEMORY);
        return ISOLET_OK;
    }
    if (guest->state == GUEST_FAILED)
        return report_crash(guest, NULL, run);
    struct ending ending;
    isolet_status status = parse(guest, &ending);
    if (status == ISOLET_E_NOMEM)
        return fail_nomem();
    if (status != ISOLET_OK) {
        status = report_crash(guest, "its reply is not the JSON that it should be", run);
    } else if (yyjson_obj_get(ending.status, "type")) {
        report_exception(&ending, run);
    } else if (ending.has_repeats) {
        run_set_error(run, ISOLET_OUTCOME_EXCEPTION, LITERAL("ValueError"), LITERAL(REPEATS),
                      LITERAL("ValueError: " REPEATS "\n"));
    } else {
        run->value = buffer_copy(ending.value);
        run->result.value_is_repr = has(&ending, "repr");
    }
    yyjson_doc_free(ending.doc);
    return status;
}
