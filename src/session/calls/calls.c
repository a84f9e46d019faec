/* Tracks tool calls from request to answer. A call is one record, from when it is asked until nobody needs
 * it. Its stage only moves down:
 *
 *   .-- ASKED     call_table_ask: a guest asks, and the text is copied out of its memory, once.
 *   |     |
 *   |   STARTED   calls_attend: the run gives it an id, and reports a CALL event. A scout's read
 *   |     |       gets here by calls_start_early, and the call of a saved pause by calls_load.
 *   |   ANSWERED  calls_answer: the reply waits until the guest blocks.
 *   |     |
 *   '-> GIVEN     calls_give_next: the reply is the guest's, and the driver puts it in the journal.
 *         |       The short way is for what no run starts: a refusal, or a replay's or scout's call.
 *       SEEN      call_see: the guest has woken for it.
 *         |
 *       CLOSED    call_table_close: the guest has taken the reply. A call that the guest drops, or
 *                 that the run cancels, comes here from any stage.
 *
 * A record has at most two holders. A guest's table holds it until it is closed. The run that started it
 * holds it until the run is freed, since the result lists it. Either may outlive the other, and call_release
 * frees the record when both have let go.
 *
 * The run may have started a call before the guest asks for it: as an early read, or before a pause. That
 * record then takes the place of the guest's own in the table, which ends there.
 *
 * The run starts calls only when the guest stops running, and gives answers only when it blocks. So a call
 * that is asked and dropped in one stretch gets no id, and the journal fixes when the guest gets each answer.
 */
#include "session/calls/calls.h"

#include "base/base.h"
#include "base/json.h"
#include "os/lacking.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define VALUE "{\"value\":"
#define ID_MAX (UINT64_C(1) << 52)

enum {
    QUOTED_MAX = 6, /* bytes that JSON can make of one */
    OPEN_MESSAGES =
        4, /* awaited texts are in the host's memory, so together they get this many `message` limits */
    TYPE_MAX = 100,
    RECENT_MAX = 128,
    SAVED_RECENT_BYTES_MAX = 4096,
    SAVED_CALLS_MAX = 256,
    ACTIVE_MAX = 512, /* more than those from a pause and a full table together */
};

struct call_event {
    isolet_event_type type;
    struct call *call;
};

/* ---- One call ---- */

/* Unquotes a JSON string. Gives "" for a name that no tool can have. */
static void read_name(isolet_bytes quoted, char name[TOOL_NAME_MAX + 1])
{
    isolet_bytes found = {quoted.data + 1, quoted.size - 2};
    char pool[16 * TOOL_NAME_MAX]; /* enough for the longest name with every byte escaped */
    yyjson_alc allocator;
    if (memchr(found.data, '\\', found.size)) {
        yyjson_alc_pool_init(&allocator, pool, sizeof pool);
        yyjson_doc *doc = yyjson_read_opts((char *)quoted.data, quoted.size, 0, &allocator, NULL);
        found = (isolet_bytes){yyjson_get_str(yyjson_doc_get_root(doc)),
                               yyjson_get_len(yyjson_doc_get_root(doc))};
    }
    name[0] = '\0';
    if (found.data && found.size <= TOOL_NAME_MAX && !memchr(found.data, '\0', found.size)) {
        memcpy(name, found.data, found.size);
        name[found.size] = '\0';
    }
}

/* Makes an ASKED call with one holder. Fails as json_split does. */
static isolet_status call_new(isolet_bytes text, struct call **out)
{
    isolet_bytes parts[3];
    bool has_repeats;
    char name[TOOL_NAME_MAX + 1];
    TRY(json_split(text, parts, 3, &has_repeats));
    if (*parts[0].data != '"' || *parts[1].data != '[' || *parts[2].data != '{')
        return ISOLET_E_ARGUMENT;
    read_name(parts[0], name);
    struct call *call = malloc(sizeof *call + strlen(name) + 1);
    char *copy = call ? malloc(text.size) : NULL;
    if (!copy) {
        free(call);
        return ISOLET_E_NOMEM;
    }
    *call = (struct call){.public = {.name = call->name,
                                     .args = {copy + (parts[1].data - text.data), parts[1].size},
                                     .kwargs = {copy + (parts[2].data - text.data), parts[2].size}},
                          .holders = 1,
                          .text = {memcpy(copy, text.data, text.size), text.size},
                          .has_repeats = has_repeats};
    memcpy(call->name, name, strlen(name) + 1);
    *out = call;
    return ISOLET_OK;
}

static struct call *call_hold(struct call *call)
{
    call->holders++;
    return call;
}

/* The count is atomic since a paused run and its session may be freed on different threads. */
static void call_release(struct call *call)
{
    if (atomic_fetch_sub(&call->holders, 1) > 1)
        return;
    free((char *)call->text.data);
    buffer_clear(&call->reply);
    free(call);
}

static void drop_text(struct call *call)
{
    free((char *)call->text.data);
    call->text = call->public.args = call->public.kwargs = LITERAL("");
    call->text.data = NULL;
}

static void close_call(struct call *call)
{
    call->stage = CALL_CLOSED;
    buffer_clear(&call->reply);
}

static void put_value(struct buffer *reply, isolet_bytes json)
{
    char *room = buffer_extend(reply, sizeof VALUE + json.size);
    if (room)
        *(char *)mempcpy(mempcpy(room, VALUE, sizeof VALUE - 1), json.data, json.size) = '}';
}

static void put_error(struct buffer *reply, isolet_bytes message, const char *type)
{
    buffer_put_bytes(reply, LITERAL("{\"error\":"));
    json_quote(reply, message);
    if (type) {
        buffer_put_bytes(reply, LITERAL(",\"type\":"));
        json_quote(reply, (isolet_bytes){type, strnlen(type, TYPE_MAX)});
    }
    buffer_put_bytes(reply, LITERAL("}"));
}

bool call_value(const struct call *call, isolet_bytes *json)
{
    const struct buffer *reply = &call->reply;
    if (reply->size <= sizeof VALUE || memcmp(reply->data, VALUE, sizeof VALUE - 1) != 0)
        return false;
    *json = (isolet_bytes){reply->data + sizeof VALUE - 1, reply->size - sizeof VALUE};
    return true;
}

bool call_only_gets(const struct call *request)
{
    return bytes_start_with(request->public.args, LITERAL("[\"GET\",")) ||
           bytes_start_with(request->public.args, LITERAL("[\"HEAD\","));
}

void call_see(struct call *call)
{
    call->stage = CALL_SEEN;
}

void call_reach(struct call *read, uint64_t scout)
{
    read->scout = scout;
}

/* ---- Lists of calls ---- */

static struct call **items_of(const struct buffer *list)
{
    return (struct call **)list->data;
}

static size_t length_of(const struct buffer *list)
{
    return list->size / sizeof(struct call *);
}

static void push(struct buffer *list, struct call *call)
{
    buffer_put(list, (const void *)&call, sizeof(struct call *));
}

/* The call must be in the list. */
static struct call **place_of(const struct buffer *list, const struct call *call)
{
    struct call **at = items_of(list);
    while (*at != call)
        at++;
    return at;
}

static void take_out(struct buffer *list, const struct call *call)
{
    buffer_remove(list, (void *)place_of(list, call), sizeof(struct call *));
}

static struct call *find_handle(const struct buffer *list, uint64_t handle)
{
    FOR_EACH_CALL (call, list)
        if (call->handle == handle)
            return call;
    return NULL;
}

/* ---- A guest's table ---- */

/* A guest whose table is full may still make one call that it waits for. */
void call_table_init(struct call_table *table, uint32_t last_handle)
{
    *table = (struct call_table){.held = BUFFER((ISOLET_CALLS_IN_FLIGHT + 1) * sizeof(struct call *)),
                                 .last_handle = last_handle};
}

void call_table_clear(struct call_table *table)
{
    while (table->held.size)
        call_table_close(table, items_of(&table->held)[0]);
    buffer_clear(&table->held);
    table->accepted = 0;
}

isolet_status call_table_ask(struct call_table *table, isolet_bytes text, struct call **out)
{
    TRY(call_new(text, out));
    push(&table->held, *out);
    if (table->held.status) {
        call_release(*out);
        return ISOLET_E_NOMEM;
    }
    (*out)->handle = table->last_handle = table->last_handle % INT32_MAX + 1;
    return ISOLET_OK;
}

void call_table_accept(struct call_table *table, struct call *call, bool is_final, uint64_t checksum)
{
    table->accepted++;
    call->is_final = is_final;
    call->checksum = checksum;
}

static void give(struct call_table *table, struct call *call)
{
    call->stage = CALL_GIVEN;
    call->given_as = ++table->given;
}

static isolet_status give_unstarted(struct call_table *table, struct call *call, struct buffer reply)
{
    call->reply = reply;
    drop_text(call);
    give(table, call);
    return buffer_check(&call->reply, "a reply");
}

isolet_status call_table_refuse(struct call_table *table, struct call *call, const char *why)
{
    struct buffer reply = BUFFER(QUOTED_MAX * (strlen(why) + sizeof VALUE));
    put_error(&reply, bytes_from(why), NULL);
    return give_unstarted(table, call, reply);
}

isolet_status call_table_answer(struct call_table *table, struct call *call, isolet_bytes reply)
{
    return give_unstarted(table, call, buffer_copy(reply));
}

void call_table_close(struct call_table *table, struct call *call)
{
    take_out(&table->held, call);
    close_call(call);
    call_release(call);
}

/* The table lets go of `call`, and takes over a hold on `heir`, which gets the same handle. */
static void replace(struct call_table *table, struct call *call, struct call *heir)
{
    heir->handle = call->handle;
    heir->is_final = call->is_final;
    heir->checksum = call->checksum;
    *place_of(&table->held, call) = heir;
    call_release(call);
}

struct call *call_table_find(const struct call_table *table, uint64_t handle)
{
    return find_handle(&table->held, handle);
}

struct call *call_table_first_given(const struct call_table *table)
{
    struct call *first = NULL;
    FOR_EACH_CALL (call, &table->held)
        if (call->stage == CALL_GIVEN && (!first || call->given_as < first->given_as))
            first = call;
    return first;
}

struct call *call_table_match(const struct call_table *table, uint64_t handle, uint64_t checksum)
{
    struct call *found = NULL;
    FOR_EACH_CALL (call, &table->held)
        if (call_is_awaited(call) && call->checksum == checksum && (!found || call->handle == handle))
            found = call;
    return found;
}

uint64_t call_table_bytes(const struct call_table *table)
{
    uint64_t bytes = 0;
    FOR_EACH_CALL (call, &table->held)
        bytes += call_is_awaited(call) ? call->text.size : 0;
    return bytes;
}

uint64_t call_table_reply_bytes(const struct call_table *table)
{
    uint64_t bytes = 0;
    FOR_EACH_CALL (call, &table->held)
        bytes += call->reply.size;
    return bytes;
}

bool call_table_is_full(const struct call_table *table, uint64_t message)
{
    return length_of(&table->held) >= ISOLET_CALLS_IN_FLIGHT ||
           call_table_bytes(table) >= OPEN_MESSAGES * message;
}

/* ---- A run's lists and events ---- */

void calls_init(struct calls *calls, isolet_run *run, isolet_tools *tools, bool reads_early, bool gets_early,
                uint64_t earlier_limit)
{
    /* Scouts may waste one read for each call that the program makes, and some more. */
    uint64_t made = run->limits.calls > earlier_limit ? run->limits.calls : earlier_limit;
    size_t most = buffer_bound(made, 2, (size_t)2 * ACTIVE_MAX);
    *calls = (struct calls){.run = run,
                            .tools = tools_retain(tools),
                            .active = BUFFER(ACTIVE_MAX * sizeof(struct call *)),
                            .events = BUFFER(buffer_bound(most, 2 * sizeof(struct call_event), 0)),
                            .recent = BUFFER(SAVED_RECENT_BYTES_MAX)};
    calls->all = calls->answered = BUFFER(buffer_bound(most, sizeof(struct call *), 0));
    calls->gets_early = gets_early;
    calls->reads_early = reads_early && (calls->tools->any_early || gets_early);
}

void calls_clear(struct calls *calls)
{
    FOR_EACH_CALL (call, &calls->all)
        call_release(call);
    struct buffer *lists[] = {&calls->all, &calls->active, &calls->answered, &calls->events, &calls->recent};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_clear(lists[i]);
    tools_release(calls->tools);
}

uint32_t calls_flags_of(const struct calls *calls, const struct call *call)
{
    size_t tool = tools_find(calls->tools, call->name);
    if (tool != NO_TOOL || strcmp(call->name, CALL_REQUEST) != 0)
        return tools_flags(calls->tools, tool);
    return CALL_IS_REQUEST | (calls->gets_early && call_only_gets(call) ? ISOLET_TOOL_EARLY : 0);
}

static double seconds_in(const struct calls *calls)
{
    return time_to_seconds(time_now() - calls->run->began);
}

static isolet_status reserve(struct buffer *list, size_t room)
{
    size_t size = list->size;
    isolet_status status = buffer_extend(list, room) ? ISOLET_OK : buffer_check(list, "the list of calls");
    buffer_truncate(list, size);
    return status;
}

/* Keeps room in every list for one more active call and its two events, so that nothing later can fail. */
static isolet_status make_room(struct calls *calls)
{
    size_t count = length_of(&calls->active) + 1;
    TRY(reserve(&calls->all, sizeof(struct call *)));
    TRY(reserve(&calls->active, sizeof(struct call *)));
    TRY(reserve(&calls->answered, count * sizeof(struct call *)));
    return reserve(&calls->events, 2 * count * sizeof(struct call_event));
}

/* The run becomes a holder of the call. The caller is not told of it yet. */
static isolet_status start(struct calls *calls, struct call *call, uint64_t id)
{
    TRY(make_room(calls));
    call->stage = CALL_STARTED;
    call->public.id = id;
    call->public.tool = tools_find(calls->tools, call->name);
    call->public.start = seconds_in(calls);
    call->flags = calls_flags_of(calls, call);
    push(&calls->all, call_hold(call));
    push(&calls->active, call);
    return ISOLET_OK;
}

/* The calls of a tool that pauses are not events. */
static void announce(struct calls *calls, isolet_event_type type, struct call *call)
{
    if (!(call->flags & ISOLET_TOOL_PAUSES))
        buffer_put(&calls->events, &(struct call_event){type, call}, sizeof(struct call_event));
}

bool calls_next_event(struct calls *calls, isolet_event *event)
{
    while (calls_have_event(calls)) {
        struct call_event next = *(struct call_event *)(calls->events.data + calls->next_event);
        calls->next_event += sizeof next;
        if (next.type == ISOLET_EVENT_DROP || next.call->public.state == ISOLET_CALL_OPEN) {
            next.call->is_known = true;
            *event = (isolet_event){.type = next.type, .call = &next.call->public};
            return true;
        }
    }
    buffer_truncate(&calls->events, 0);
    calls->next_event = 0;
    return false;
}

/* The result keeps the arguments of finished calls, but only so many bytes of them. */
static void retire(struct calls *calls, struct call *call)
{
    calls->finished_bytes += call->text.size;
    if (calls->finished_bytes > calls->run->limits.message)
        drop_text(call);
}

static void cancel(struct calls *calls, struct call *call)
{
    take_out(&calls->active, call);
    if (call->public.state == ISOLET_CALL_OPEN) {
        call->public.state = ISOLET_CALL_CANCELLED;
        call->public.end = seconds_in(calls);
        calls->lost_write |= !(call->flags & ISOLET_TOOL_EARLY);
        if (call->is_known)
            announce(calls, ISOLET_EVENT_DROP, call);
    }
    call->public.wasted = !call->handle;
    calls->run->stats.early_wasted += call->public.wasted;
    close_call(call);
    retire(calls, call);
}

struct call_counts calls_count(const struct calls *calls)
{
    struct call_counts counts = {0};
    FOR_EACH_CALL (call, &calls->active) {
        counts.all += call->public.state == ISOLET_CALL_OPEN;
        if (call->handle) {
            ++*(call->flags & ISOLET_TOOL_PAUSES ? &counts.pausing : &counts.running);
            counts.writes += !(call->flags & ISOLET_TOOL_EARLY);
            counts.repeats += call->is_repeat;
        } else {
            counts.unclaimed++;
            counts.unclaimed_bytes += call->text.size + call->reply.size;
        }
    }
    return counts;
}

/* An early read that is still running cannot outlast a pause. A call that the caller never heard of is left
 * out of the result, since it did not happen. */
void calls_finish(struct calls *calls, bool pausing)
{
    for (size_t i = 0; i < length_of(&calls->active);) {
        struct call *call = items_of(&calls->active)[i];
        if (pausing && (call->public.state != ISOLET_CALL_OPEN || (call->flags & ISOLET_TOOL_PAUSES))) {
            call->is_known = true;
            i++;
        } else {
            cancel(calls, call);
        }
    }
    struct call **all = items_of(&calls->all);
    size_t known = 0;
    for (size_t i = 0; i < length_of(&calls->all); i++) {
        struct call *call = all[i];
        if (call->is_known) {
            all[i] = all[known];
            all[known++] = call;
        }
    }
    calls->run->result.calls = (const isolet_call *const *)all;
    calls->run->result.call_count = known;
}

/* ---- Answers ---- */

/* An answer goes on to the guest once the call has both it and a handle, whichever comes last. */
static void forward(struct calls *calls, struct call *call)
{
    if (call->stage != CALL_ANSWERED || !call->handle)
        return;
    take_out(&calls->active, call);
    push(&calls->answered, call);
}

static struct call *find_id(const struct calls *calls, uint64_t id)
{
    for (size_t i = length_of(&calls->all); i--;)
        if (items_of(&calls->all)[i]->public.id == id)
            return items_of(&calls->all)[i];
    return NULL;
}

static isolet_status accept_answer(struct calls *calls, uint64_t id, isolet_call_state state,
                                   struct buffer *reply)
{
    struct call *call = find_id(calls, id);
    /* A pause cancels early reads, whose answers may come before the caller has heard of that. */
    if (call && call->public.state == ISOLET_CALL_CANCELLED)
        return ISOLET_OK;
    if (calls->run->result.outcome == ISOLET_OUTCOME_PAUSED)
        return fail(ISOLET_E_STATE, "the run is paused: resume it before answering");
    if (!call)
        return fail(ISOLET_E_ARGUMENT, "there is no open call with the id %" PRIu64, id);
    if (call->public.state != ISOLET_CALL_OPEN)
        return fail(ISOLET_E_ARGUMENT, "the call with the id %" PRIu64 " has its answer already", id);
    TRY(buffer_check(reply, "the answer"));
    call->reply = *reply;
    *reply = BUFFER(0);
    call->stage = CALL_ANSWERED;
    call->public.state = state;
    call->public.end = seconds_in(calls);
    call->is_known = true;
    calls->answers++;
    forward(calls, call);
    return ISOLET_OK;
}

isolet_status calls_answer(struct calls *calls, uint64_t id, isolet_call_state state, isolet_bytes content,
                           const char *type)
{
    uint64_t limit = calls->run->limits.message;
    char words[160];
    struct buffer reply = BUFFER(QUOTED_MAX * (limit + sizeof words + TYPE_MAX));
    if (content.size > limit) {
        (void)snprintf(words, sizeof words,
                       "the tool's answer is %zu bytes, past the message limit of %" PRIu64, content.size,
                       limit);
        content = bytes_from(words);
        state = ISOLET_CALL_FAILED;
    }
    if (state == ISOLET_CALL_FAILED) {
        put_error(&reply, content, type);
    } else {
        TRY(json_check(content, YYJSON_TYPE_NONE, "the answer"));
        put_value(&reply, content);
    }
    isolet_status status = accept_answer(calls, id, state, &reply);
    buffer_clear(&reply);
    return status;
}

isolet_status calls_defer(struct calls *calls, uint64_t id)
{
    struct call *call = find_id(calls, id);
    if (call && call->public.state == ISOLET_CALL_CANCELLED)
        return ISOLET_OK;
    if (!call || call->public.state != ISOLET_CALL_OPEN)
        return fail(ISOLET_E_ARGUMENT, "there is no open call with the id %" PRIu64, id);
    call->flags |= ISOLET_TOOL_PAUSES;
    return ISOLET_OK;
}

const struct call *calls_give_next(struct calls *calls, struct call_table *table)
{
    while (calls->answered.size) {
        struct call *call = items_of(&calls->answered)[0];
        take_out(&calls->answered, call);
        retire(calls, call);
        if (call->stage == CALL_ANSWERED) { /* or else the guest has dropped it since */
            give(table, call);
            return call;
        }
    }
    return NULL;
}

/* ---- Starting calls, and early reads ----
 *
 * A call of the program claims an early read with the same text. Whatever might change the world cancels the
 * reads that nothing has claimed. docs/early-reads.md has the rules. */

/* A call that does not fit its tool's signature is answered at once, and the caller hears of it only in the
 * result. */
static isolet_status offer(struct calls *calls, struct call *call)
{
    const struct signature *signature = tools_signature(calls->tools, call->public.tool);
    if (signature && signature_check(signature, &call->public) != ISOLET_OK)
        return calls_answer(calls, call->public.id, ISOLET_CALL_FAILED, bytes_from(error_last()),
                            "TypeError");
    announce(calls, ISOLET_EVENT_CALL, call);
    return ISOLET_OK;
}

isolet_status calls_start_early(struct calls *calls, struct call_table *table, struct call **asked)
{
    struct call *read = *asked;
    struct call *stand_in = NULL;
    if (call_new(CALL_NO_TEXT, &stand_in) != ISOLET_OK)
        return fail_nomem();
    isolet_status status = start(calls, read, ++calls->last_id);
    if (status != ISOLET_OK) {
        call_release(stand_in);
        return status;
    }
    read->public.early = true;
    calls->run->stats.early_started++;
    replace(table, read, stand_in);
    read->handle = 0; // NOLINT(clang-analyzer-unix.Malloc): the run holds it now
    *asked = stand_in;
    return offer(calls, read);
}

struct call *calls_find_unclaimed(const struct calls *calls, isolet_bytes text, uint64_t scout)
{
    FOR_EACH_CALL (call, &calls->active)
        if (!call->handle && (!scout || call->scout != scout) && bytes_equal(call->text, text))
            return call;
    return NULL;
}

void calls_cancel_unclaimed(struct calls *calls)
{
    for (size_t i = length_of(&calls->active); i--;)
        if (!items_of(&calls->active)[i]->handle)
            cancel(calls, items_of(&calls->active)[i]);
}

void calls_shed_answers(struct calls *calls, uint64_t most)
{
    for (size_t i = length_of(&calls->active); i-- && calls_count(calls).unclaimed_bytes > most;)
        if (items_of(&calls->active)[i]->stage == CALL_ANSWERED)
            cancel(calls, items_of(&calls->active)[i]);
}

/* Notes a read, and says whether it was there already. */
static bool remember(struct calls *calls, uint64_t checksum)
{
    const uint64_t *recent = (const uint64_t *)calls->recent.data;
    size_t count = calls->recent.size / sizeof checksum;
    for (size_t i = 0; i < count; i++)
        if (recent[i] == checksum)
            return true;
    if (count >= RECENT_MAX)
        buffer_remove(&calls->recent, calls->recent.data, sizeof checksum);
    buffer_put(&calls->recent, &checksum, sizeof checksum);
    return false;
}

/* The next write is expected after as many reads as the last. The later it is, the further a scout may go. */
size_t calls_reach_on_a_guess(const struct calls *calls)
{
    size_t reads = calls->recent.size / sizeof(uint64_t);
    if (!calls->spacing)
        return SIZE_MAX;
    return reads <= calls->spacing ? calls->spacing - reads : 2 * (reads - calls->spacing);
}

static void note_write(struct calls *calls)
{
    if (calls->recent.size && (calls->spacing || calls_count(calls).unclaimed))
        calls->spacing = size_min(calls->recent.size / sizeof(uint64_t), RECENT_MAX / 2);
    buffer_truncate(&calls->recent, 0);
}

static void claim(struct calls *calls, struct call_table *table, struct call *asked, struct call *read)
{
    remember(calls, asked->checksum);
    calls->run->stats.early_claimed++;
    replace(table, asked, call_hold(read));
    forward(calls, read);
}

static isolet_status start_unforeseen(struct calls *calls, struct call *call)
{
    TRY(start(calls, call, ++calls->last_id));
    if (calls->reads_early) {
        bool is_read = call->flags & ISOLET_TOOL_EARLY;
        call->is_repeat = is_read && remember(calls, call->checksum);
        calls->surprises++;
        if (!is_read)
            note_write(calls);
        if (!is_read || call->is_repeat || calls_count(calls).all > ISOLET_CALLS_IN_FLIGHT)
            calls_cancel_unclaimed(calls);
    } else if (calls->run->stats.early_started) { /* early reads are off, but were on before a pause */
        calls_cancel_unclaimed(calls);
    }
    return offer(calls, call);
}

isolet_status calls_attend(struct calls *calls, struct call_table *table)
{
    for (size_t i = length_of(&calls->active); i--;)
        if (items_of(&calls->active)[i]->stage == CALL_CLOSED)
            cancel(calls, items_of(&calls->active)[i]);
    FOR_EACH_CALL (call, &table->held) {
        if (call->stage != CALL_ASKED)
            continue;
        struct call *read = calls_find_unclaimed(calls, call->text, 0);
        if (read)
            claim(calls, table, call, read);
        else
            TRY(start_unforeseen(calls, call));
    }
    return ISOLET_OK;
}

/* ---- Across a pause ---- */

void calls_save(const struct calls *calls, struct buffer *out)
{
    const isolet_stats *stats = &calls->run->stats;
    const uint64_t numbers[] = {calls->last_id, stats->early_started, stats->early_claimed,
                                stats->early_wasted, calls->spacing << 1 | calls->lost_write};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
    buffer_put_field(out, buffer_bytes(&calls->recent));
    FOR_EACH_CALL (call, &calls->active) {
        buffer_put_number(out, call->public.id);
        buffer_put_number(out, call->handle);
        buffer_put_number(out, call->public.early);
        buffer_put_field(out, call->text);
        buffer_put_field(out, buffer_bytes(&call->reply));
    }
}

static isolet_status wrong(void)
{
    return fail(ISOLET_E_SAVED, "the saved calls are wrong");
}

static isolet_status load_call(struct reader *reader, struct calls *calls, uint64_t *last_id)
{
    uint64_t id = reader_number(reader);
    uint64_t handle = reader_number(reader);
    bool early = reader_number(reader);
    isolet_bytes text = reader_field(reader);
    isolet_bytes reply = reader_field(reader);
    struct call *call = NULL;
    if (reader->failed || id <= *last_id || id > calls->last_id || handle > INT32_MAX ||
        (handle && reply.size))
        return wrong();
    *last_id = id;
    isolet_status status = call_new(text, &call);
    if (status != ISOLET_OK)
        return status == ISOLET_E_NOMEM ? fail_nomem() : wrong();
    call->handle = (uint32_t)handle;
    call->public.early = early;
    status = call->has_repeats ? wrong() : start(calls, call, id);
    if (status == ISOLET_OK && reply.size) {
        call->stage = CALL_ANSWERED;
        call->reply = buffer_copy(reply);
        call->public.state = call_value(call, &text) ? ISOLET_CALL_ANSWERED : ISOLET_CALL_FAILED;
        call->is_known = true; /* so that the result can still say that it was wasted */
        status = buffer_check(&call->reply, "a reply");
    }
    call_release(call);
    return status;
}

isolet_status calls_load(struct calls *calls, struct reader *reader)
{
    isolet_stats *stats = &calls->run->stats;
    uint64_t *numbers[] = {&calls->last_id, &stats->early_started, &stats->early_claimed,
                           &stats->early_wasted};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = reader_number(reader) % ID_MAX;
    uint64_t writes = reader_number(reader);
    calls->lost_write = writes & 1;
    calls->spacing = size_min(writes >> 1, RECENT_MAX / 2);
    isolet_bytes recent = reader_field(reader);
    if (reader->failed || recent.size > SAVED_RECENT_BYTES_MAX || recent.size % sizeof(uint64_t))
        return wrong();
    buffer_put_bytes(&calls->recent, recent);
    for (uint64_t count = 0, last_id = 0; reader->rest.size; count++)
        TRY(count < SAVED_CALLS_MAX ? load_call(reader, calls, &last_id) : wrong());
    return ISOLET_OK;
}

struct awaited {
    struct call *call;
    uint64_t digest; /* of its text; 0 until it is needed */
};

/* `count` if none will do. Another image may give a call another handle, and other addresses in its text. */
static size_t find_twin(const struct call *call, struct awaited *awaited, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (awaited[i].call->handle == call->handle && bytes_equal(awaited[i].call->text, call->text))
            return i;
    uint64_t digest = text_digest_of(call->text);
    size_t found = count;
    for (size_t i = 0; i < count; i++) {
        awaited[i].digest = awaited[i].digest ?: text_digest_of(awaited[i].call->text);
        if (awaited[i].digest == digest && (found == count || awaited[i].call->handle == call->handle))
            found = i;
    }
    return found;
}

/* Finds, for each loaded call that the program made, the one that the guest awaits in its place. False unless
 * they all pair off. */
static bool pair_off(const struct calls *calls, const struct call_table *table, struct call **pairs)
{
    struct awaited awaited[ISOLET_CALLS_IN_FLIGHT + 1];
    size_t count = 0;
    FOR_EACH_CALL (call, &table->held)
        if (call_is_awaited(call))
            awaited[count++] = (struct awaited){call, 0};
    for (size_t number = 0; number < length_of(&calls->all); number++) {
        const struct call *call = items_of(&calls->all)[number];
        if (!call->handle)
            continue;
        size_t found = find_twin(call, awaited, count);
        if (found == count)
            return false;
        pairs[number] = awaited[found].call;
        awaited[found] = awaited[--count];
    }
    return count == 0;
}

bool calls_resume(struct calls *calls, struct call_table *table)
{
    struct call *pairs[SAVED_CALLS_MAX] = {NULL};
    if (!pair_off(calls, table, pairs))
        return false;
    for (size_t number = 0; number < length_of(&calls->all); number++) {
        struct call *call = items_of(&calls->all)[number];
        if (pairs[number])
            replace(table, pairs[number], call_hold(call));
        if (call->stage != CALL_STARTED)
            continue;
        if (call->handle || (calls->reads_early && (call->flags & ISOLET_TOOL_EARLY)))
            announce(calls, ISOLET_EVENT_CALL, call);
        else
            cancel(calls, call);
    }
    return true;
}
