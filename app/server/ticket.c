/* A request's way through the database.
 *
 * Opening finds its record and claims it, so that no other request starts on it. The entry in memory is used
 * if it has the record's version, and is otherwise loaded. Closing writes what the work added, with the reply
 * if a repeat may ask for it, in one transaction that fails unless the claim is still this request's. Only
 * then is the reply sent.
 *
 * The claim of a replica that has died lapses. Nothing of its work was committed, so a repeat may run it
 * again, unless the claim says that a command had been started. */
#include "server/ticket.h"

#include "common/support.h"
#include "server/config.h"
#include "server/ledger.h"
#include "server/prompt.h"

#include <stdlib.h>

#define RENEW_SECONDS 1.0

enum {
    KEY_MAX = 255,
    SMALL_REPLY = 16 << 10,
    /* A state is written anew once its pieces take this much more than twice its first. */
    PIECES_SLACK = 64 << 10,
};

/* A reply that the database gave, or the refusal. A status of STATUS_OK with no reply is neither. */
struct verdict {
    enum status status;
    const char *refusal;
    struct reply *reply;
    bool is_result, is_replayed;
};

struct ticket {
    struct task task; /* first */
    struct work *work;
    ticket_then *then;
    void *context;
    enum purpose purpose;
    enum id_kind kind;
    struct id id;              /* empty without --state */
    struct digest_text key;    /* or empty */
    struct digest_text target; /* of the method and the path, if there is a key */
    uint64_t age;              /* its Idempotency-Age, or 0 */
    int64_t known_version;     /* of the entry in memory */

    bool is_open, is_closing, is_overtaken, is_stopping, has_acted, has_new_reply;
    enum status refusal; /* as in its order */
    char *refusal_text;
    struct reply *latest; /* likewise */
    uint64_t sending;     /* its part of its tenant's */
    struct claims claims;
    struct digest_text body;
    struct record found, written;
    struct state loaded;
    struct verdict verdict;
    double renewed;
    struct reminder *reminder;
};

static bool takes_key(enum purpose purpose)
{
    return purpose >= TO_MAKE && purpose <= TO_ANSWER;
}

static bool changes_entry(enum purpose purpose)
{
    return purpose == TO_TAKE_TURN || purpose == TO_ANSWER || purpose == TO_END_RUN;
}

static bool has_claims(const struct ticket *ticket)
{
    return *ticket->claims.key.text || *ticket->claims.entry.text;
}

static struct digest_text digest_of(isolet_bytes bytes)
{
    struct digest_text digest;
    struct sha256 hash = sha256_of(bytes);
    hex_encode(digest.text, hash.bytes, sizeof hash.bytes);
    return digest;
}

static struct digest_text digest_of_both(const char *first, const char *second)
{
    struct evbuffer *both = evbuffer_new();
    evbuffer_add_printf(both, "%s\n%s", first, second);
    struct digest_text digest = digest_of(bytes_of(both));
    evbuffer_free(both);
    return digest;
}

/* ---- Verdicts ---- */

static void clear_verdict(struct ticket *ticket)
{
    reply_release(ticket->verdict.reply);
    ticket->verdict = (struct verdict){0};
}

/* Returns false. */
static bool refuse(struct ticket *ticket, enum status status, const char *refusal)
{
    clear_verdict(ticket);
    ticket->verdict = (struct verdict){.status = status, .refusal = refusal};
    return false;
}

static bool refuse_as_busy(struct ticket *ticket)
{
    return refuse(ticket, STATUS_BUSY,
                  ticket->kind == ID_RUN ? "an earlier request to this run is still at work"
                                         : "an earlier request to this session is still at work");
}

/* The cause in the database's own words is for the operator. */
static void refuse_for_fault(struct ticket *ticket, bool was_saving)
{
    static const char unsure[] =
        "the service lost its database while saving, so it is unknown whether this request took "
        "effect; a repeat of answers, or of a request with an Idempotency-Key, will tell";
    static const char *const refusals[] = {
        [FAULT_FULL] = "the disk of the service's database is full, so nothing was saved",
        [FAULT_LOST] = "the service cannot reach its database, so nothing was saved",
        [FAULT_REFUSED] = "the service's database failed, so nothing was saved",
        [FAULT_UNSURE] = unsure,
    };
    enum fault fault = ticket->task.fault == FAULT_UNSURE && !was_saving ? FAULT_LOST : ticket->task.fault;
    refuse(ticket, fault == FAULT_UNSURE ? STATUS_UNSURE : STATUS_UNAVAILABLE, refusals[fault]);
}

static void pass_verdict(struct ticket *ticket)
{
    struct work *work = ticket->work;
    const struct verdict *verdict = &ticket->verdict;
    bool may_have_acted = ticket->has_acted && work->has_run;
    if (verdict->status == STATUS_NOT_FOUND && !verdict->refusal)
        id_is_unknown(ticket->kind);
    else if (verdict->refusal)
        problem("%s%s", verdict->refusal, may_have_acted ? "; its tools may have acted" : "");
    work_set_status(work, verdict->status == STATUS_UNAVAILABLE && may_have_acted ? STATUS_UNSURE
                                                                                  : verdict->status);
    if (!verdict->reply)
        return;
    reply_release(work->reply);
    work->reply = reply_share(verdict->reply);
    work->is_repeat = verdict->is_result;
    work->is_replayed = verdict->is_replayed;
}

static bool submit(struct ticket *ticket, bool (*work)(struct task *, struct connection *),
                   void (*done)(struct task *), ticket_then *then)
{
    const struct keeping *keeping = &ticket->work->keeping;
    uint64_t weight = evbuffer_get_length(ticket->work->body) + keeping->state.piece.size +
                      (keeping->reply ? evbuffer_get_length(keeping->reply) : 0);
    ticket->task = (struct task){.work = work, .done = done, .weight = weight};
    ticket->then = then;
    database_submit(&ticket->task);
    return true;
}

/* ---- Reminders, which nobody waits for ---- */

struct reminder {
    struct task task;      /* first */
    struct ticket *ticket; /* NULL if it is gone, or for a record that was only used */
    struct claims claims;
    bool holds;
};

static bool remind(struct task *task, struct connection *connection)
{
    struct reminder *reminder = (struct reminder *)task;
    if (reminder->claims.holder)
        reminder->holds = claims_renew(connection, &reminder->claims, false);
    else
        record_touch(connection, &reminder->claims.entry);
    return true;
}

static bool refuse_as_overtaken(struct ticket *ticket)
{
    return refuse(ticket, STATUS_CONFLICT,
                  "while this request was at work, it was cancelled, its session or run was deleted, or "
                  "another request took "
                  "its place, so nothing was saved");
}

static void on_reminded(struct task *task)
{
    struct reminder *reminder = (struct reminder *)task;
    if (reminder->ticket) {
        reminder->ticket->reminder = NULL;
        reminder->ticket->is_overtaken = !task->fault && !reminder->holds;
    }
    free(reminder);
}

static struct reminder *send_reminder(struct ticket *ticket, struct claims claims)
{
    struct reminder *reminder = allocate(sizeof *reminder);
    *reminder =
        (struct reminder){.task = {.work = remind, .done = on_reminded}, .ticket = ticket, .claims = claims};
    database_submit(&reminder->task);
    return reminder;
}

void ticket_renew(struct ticket *ticket)
{
    if (!ticket || !ticket->is_open || ticket->is_closing || !has_claims(ticket) || ticket->reminder ||
        seconds_now() < ticket->renewed + RENEW_SECONDS)
        return;
    ticket->renewed = seconds_now();
    ticket->reminder = send_reminder(ticket, ticket->claims);
}

/* ---- Opening, on a thread of the database. Each returns whether to commit ---- */

/* Each repeat has a copy of its own, so a tenant's large ones may together take a quarter of its memory. */
static bool make_room(struct ticket *ticket, uint64_t size)
{
    struct tenant *tenant = ticket->work->tenant;
    uint64_t room = size_min(ticket->work->policy->quotas.memory, config.memory_max) / 4;
    uint64_t others = tenant->sending - ticket->sending;
    if (size > SMALL_REPLY && others > MIB && others + size > room)
        return false;
    tenant->sending += size - ticket->sending;
    ticket->sending = size;
    return true;
}

/* Returns whether it has come to a verdict. */
static bool repeat_reply(struct ticket *ticket, struct connection *connection, const char *id,
                         int64_t version, uint64_t size)
{
    if (!make_room(ticket, size))
        return !refuse(ticket, STATUS_OVERLOADED, "too many large replies are on their way to you");
    isolet_buffer packed = part_read(connection, id, version, PART_REPLY, size);
    ticket->verdict.reply = packed.data ? reply_unpack((isolet_bytes){packed.data, packed.size}) : NULL;
    ticket->verdict.is_result = true;
    free(packed.data);
    return ticket->verdict.reply != NULL;
}

static bool show_run(struct ticket *ticket, struct connection *connection)
{
    const struct record *record = &ticket->found;
    if (!repeat_reply(ticket, connection, record->id.text, record->version, record->reply_size))
        refuse_as_busy(ticket);
    return false;
}

static enum status status_numbered(int number)
{
    enum status status = STATUS_OK;
    while (status < STATUS_NO_CONTENT && status_texts[status].number != number)
        status++;
    return status;
}

/* Whether an earlier try could have run a program and left no record here. Without a database, a new run may
 * have reached an earlier process; or another replica, which is feared only if programs can act by
 * themselves. */
static bool may_be_forgotten(const struct ticket *ticket, struct connection *connection)
{
    const struct work *work = ticket->work;
    bool is_new = ticket->purpose == TO_MAKE && work->action != action_create &&
                  work->action != action_prompt && work->action != action_isolated_run;
    if (!ticket->age || !(is_new || changes_entry(ticket->purpose)))
        return false;
    bool may_be_elsewhere = (double)ticket->age > seconds_now() - config.started ||
                            work->policy->settings.tools || policy_may_write_to_network(work->policy);
    bool leaves_no_record =
        (double)ticket->age >= config.idle || (!config.state && is_new && may_be_elsewhere);
    return key_is_outnumbered(connection, ticket->work->tenant, &ticket->key, (double)ticket->age,
                              leaves_no_record ? 0 : ledger_keys_max());
}

static bool replay(struct ticket *ticket, struct connection *connection, const struct earlier *earlier)
{
    if (earlier->is_claimed)
        return refuse(ticket, STATUS_BUSY, "an earlier request with this Idempotency-Key is still at work");
    if (!earlier->status)
        return refuse(
            ticket, STATUS_OUTCOME_UNKNOWN,
            "the outcome is unknown: an earlier request with this Idempotency-Key was cut off after a tool "
            "may have acted. Nothing of it was saved, and it is not run again under this key");
    if (!repeat_reply(ticket, connection, ticket->key.text, 0, earlier->reply_size))
        return refuse(
            ticket, STATUS_CONFLICT,
            "a request with this Idempotency-Key has run, but its reply was deleted with its session or "
            "run, or given up to make room");
    if (!ticket->verdict.reply)
        return false;
    ticket->verdict.status = status_numbered(earlier->status);
    ticket->verdict.is_result = ticket->verdict.status == STATUS_OK;
    ticket->verdict.is_replayed = true;
    return false;
}

static bool claim_key(struct ticket *ticket, struct connection *connection)
{
    if (may_be_forgotten(ticket, connection))
        return refuse(
            ticket, STATUS_OUTCOME_UNKNOWN,
            "the outcome is unknown: an earlier request with this Idempotency-Key may have run, but the "
            "service has no record of it, so it is not run again");
    struct earlier earlier;
    struct digest_text request = digest_of_both(ticket->target.text, ticket->body.text);
    ticket->claims.key = ticket->key;
    if (key_claim(connection, ticket->work->tenant, &ticket->claims, &request, &earlier))
        return true;
    if (strcmp(earlier.request.text, request.text) != 0)
        return refuse(ticket, STATUS_UNPROCESSABLE, "this Idempotency-Key was used for another path or body");
    return replay(ticket, connection, &earlier);
}

static bool recall(struct ticket *ticket, struct connection *connection)
{
    struct earlier earlier;
    if (key_find(connection, &ticket->key, &earlier) &&
        (earlier.status || earlier.is_claimed || earlier.has_acted))
        return replay(ticket, connection, &earlier);
    return refuse(
        ticket, STATUS_NOT_FOUND,
        "no request of yours with that Idempotency-Key has taken effect, or else it has been forgotten");
}

static bool load(struct ticket *ticket, struct connection *connection)
{
    const struct record *record = &ticket->found;
    if (record->version == ticket->known_version)
        return true;
    isolet_buffer options =
        part_read(connection, record->id.text, record->version, PART_OPTIONS, record->options_size);
    isolet_buffer saved =
        part_read(connection, record->id.text, record->version, PART_STATE, record->state_size);
    ticket->loaded =
        (struct state){.image = record->image, .is_paused = record->is_waiting, .shelved = saved};
    bool is_whole = options.data && saved.data &&
                    state_restore(&ticket->loaded, saved, (isolet_bytes){options.data, options.size});
    free(options.data);
    if (is_whole)
        return true;
    struct record now;
    if (!record_find(connection, ticket->work->tenant, ticket->kind, &ticket->id, &now) ||
        now.version != record->version)
        return refuse_as_busy(ticket);
    return refuse(ticket, STATUS_HOST_FAILURE, "what the database has of this session or run is damaged");
}

static bool check_answers(struct ticket *ticket, struct connection *connection)
{
    const struct record *record = &ticket->found;
    if (strcmp(record->answers.text, ticket->body.text) == 0)
        return show_run(ticket, connection);
    return !record->is_waiting || !record->has_acted || record->is_claimed ||
           refuse(ticket, STATUS_OUTCOME_UNKNOWN,
                  "the outcome is unknown: earlier answers to this run were cut off after a tool may have "
                  "acted. Delete "
                  "the run; or to go on all the same, export and import it");
}

static bool open_entry(struct ticket *ticket, struct connection *connection)
{
    const struct record *record = &ticket->found;
    bool ends_run = ticket->purpose == TO_END_RUN;
    if (ticket->purpose == TO_ANSWER && !check_answers(ticket, connection))
        return false;
    if (ticket->kind == ID_RUN && !record->is_waiting && !ends_run)
        return refuse(ticket, STATUS_CONFLICT, "the run has ended");
    if (ticket->refusal != STATUS_OK)
        return true;
    if (!changes_entry(ticket->purpose))
        return load(ticket, connection);
    if (!record_claim(connection, record, ticket->claims.holder, ends_run && record->is_waiting))
        return refuse_as_busy(ticket);
    ticket->claims.entry = record->id;
    return load(ticket, connection);
}

static struct evbuffer *begin_reply(struct ticket *ticket, enum status status)
{
    ticket->verdict = (struct verdict){.status = status, .reply = reply_new()};
    return reply_text(ticket->verdict.reply);
}

static bool show_session(struct ticket *ticket)
{
    struct evbuffer *out = begin_reply(ticket, STATUS_OK);
    session_put_outline(out, ticket->work->policy, record_outline(&ticket->found));
    put_text(out, "\n");
    return false;
}

static bool deletes(const struct ticket *ticket)
{
    return ticket->purpose == TO_DELETE || (ticket->purpose == TO_END_RUN && !ticket->found.is_session);
}

static bool open_record(struct ticket *ticket, struct connection *connection)
{
    if (!record_find(connection, ticket->work->tenant, ticket->kind, &ticket->id, &ticket->found))
        return refuse(ticket, STATUS_NOT_FOUND, NULL);
    if (ticket->purpose == TO_SHOW_SESSION)
        return show_session(ticket);
    if (ticket->purpose == TO_SHOW_RUN)
        return show_run(ticket, connection);
    if (!deletes(ticket))
        return open_entry(ticket, connection);
    record_delete(connection, &ticket->found.id);
    begin_reply(ticket, STATUS_NO_CONTENT);
    return true;
}

/* The library makes a program's requests by itself, so there is no later moment at which to note one. */
static bool acts_at_once(const struct ticket *ticket)
{
    return (*ticket->key.text || ticket->purpose == TO_ANSWER) &&
           policy_may_write_to_network(ticket->work->policy);
}

static bool do_open(struct task *task, struct connection *connection)
{
    struct ticket *ticket = (struct ticket *)task;
    clear_verdict(ticket);
    state_clear(&ticket->loaded);
    ticket->claims = (struct claims){.holder = ticket->claims.holder};
    if (ticket->purpose == TO_CANCEL) {
        begin_reply(ticket, STATUS_NO_CONTENT);
        return key_revoke(connection, &ticket->key) || refuse(ticket, STATUS_NOT_FOUND, NO_SUCH_REQUEST);
    }
    if (ticket->purpose == TO_RECALL)
        return recall(ticket, connection);
    if (ticket->purpose == TO_LIST) {
        records_list(connection, ticket->work->policy, begin_reply(ticket, STATUS_OK));
        reply_seal(ticket->verdict.reply);
        return false;
    }
    if (*ticket->key.text || ticket->purpose == TO_ANSWER)
        ticket->body = digest_of(bytes_of(ticket->work->body));
    return (!*ticket->key.text || claim_key(ticket, connection)) &&
           (!*ticket->id.text || open_record(ticket, connection)) &&
           (ticket->refusal == STATUS_OK || refuse(ticket, ticket->refusal, ticket->refusal_text)) &&
           (!acts_at_once(ticket) || claims_renew(connection, &ticket->claims, true));
}

/* ---- Opening, on the loop ---- */

static void fill_entry(struct ticket *ticket)
{
    struct store_entry *entry = ticket->work->entry;
    const struct record *record = &ticket->found;
    if (entry->version != record->version) {
        state_clear(&entry->state);
        entry->state = ticket->loaded;
        ticket->loaded = (struct state){0};
        entry->grown = record->state_size;
    }
    entry->version = record->version;
    entry->is_session = record->is_session;
    entry->is_waiting = record->is_waiting;
    ticket->work->keeping.may_change = changes_entry(ticket->purpose);
    ticket->work->keeping.state.is_whole = record->state_size > 2 * record->first_size + PIECES_SLACK;
    if (entry->list == ENTRY_LOOSE)
        return;
    store_name(entry, ID_SESSION, record->is_session ? &record->id : &(struct id){""});
    store_name(entry, ID_RUN, &record->run);
}

/* The next request must load it anew. */
static void distrust_entry(struct ticket *ticket)
{
    if (ticket->work->entry)
        ticket->work->entry->version = 0;
}

static void settle(struct ticket *ticket)
{
    enum status status = ticket->verdict.status;
    if (status == STATUS_NO_CONTENT && *ticket->found.id.text) {
        ledger_note_change(ticket->work->tenant, record_holdings(&ticket->found), (struct holdings){0});
        ledger_note_deletion();
    }
    if (status == STATUS_NOT_FOUND || (*ticket->found.id.text && deletes(ticket)))
        distrust_entry(ticket);
    ticket->claims = (struct claims){0};
    ticket->work->action = NULL;
    pass_verdict(ticket);
}

static void on_opened(struct task *task)
{
    struct ticket *ticket = (struct ticket *)task;
    if (task->fault)
        refuse_for_fault(ticket, *ticket->found.id.text && deletes(ticket));
    else if (*ticket->found.id.text && !*ticket->claims.entry.text && !deletes(ticket))
        send_reminder(NULL, (struct claims){.entry = ticket->found.id});
    else if (ticket->verdict.is_replayed && *ticket->id.text)
        send_reminder(NULL, (struct claims){.entry = ticket->id});
    if (ticket->latest && !ticket->verdict.reply && ticket->verdict.status != STATUS_UNPROCESSABLE)
        ticket->verdict = (struct verdict){.reply = reply_share(ticket->latest), .is_result = true};
    if (ticket->verdict.status != STATUS_OK || ticket->verdict.reply)
        settle(ticket);
    else if (*ticket->id.text)
        fill_entry(ticket);
    ticket->has_acted = acts_at_once(ticket);
    ticket->renewed = seconds_now();
    ticket->is_open = true;
    ticket->then(ticket->context);
}

bool ticket_open(struct ticket *ticket, ticket_then *then)
{
    if (!ticket || ticket->is_open)
        return false;
    ticket->is_open = !*ticket->key.text && !*ticket->id.text && ticket->purpose != TO_LIST;
    ticket->known_version = ticket->work->entry ? ticket->work->entry->version : 0;
    return !ticket->is_open && submit(ticket, do_open, on_opened, then);
}

/* ---- Before a command ---- */

static bool do_mark(struct task *task, struct connection *connection)
{
    struct ticket *ticket = (struct ticket *)task;
    clear_verdict(ticket);
    return claims_renew(connection, &ticket->claims, true) || refuse_as_overtaken(ticket);
}

static void on_marked(struct task *task)
{
    struct ticket *ticket = (struct ticket *)task;
    if (task->fault)
        refuse_for_fault(ticket, false);
    ticket->has_acted = ticket->verdict.status == STATUS_OK;
    ticket->then(ticket->context);
}

bool ticket_mark(struct ticket *ticket, ticket_then *then)
{
    if (!ticket || ticket->has_acted || ticket_is_void(ticket))
        return false;
    ticket->has_acted = !has_claims(ticket);
    return !ticket->has_acted && submit(ticket, do_mark, on_marked, then);
}

void ticket_note_stop(struct ticket *ticket)
{
    if (ticket)
        ticket->is_stopping = config.state != NULL;
}

bool ticket_is_void(const struct ticket *ticket)
{
    return ticket && (ticket->is_overtaken || ticket->verdict.status != STATUS_OK);
}

/* ---- Closing ---- */

static bool do_release(struct task *task, struct connection *connection)
{
    struct ticket *ticket = (struct ticket *)task;
    bool acted = ticket->has_acted && ticket->work->has_run;
    claims_release(connection, &ticket->claims, acted,
                   ticket->found.is_waiting && (ticket->found.has_acted || acted));
    return true;
}

/* If that failed too, the claims lapse. */
static void on_released(struct task *task)
{
    struct ticket *ticket = (struct ticket *)task;
    ticket->then(ticket->context);
}

static bool give_up(struct ticket *ticket, ticket_then *then)
{
    struct work *work = ticket->work;
    /* A turn that was cancelled by a deletion here says so, as it does without a database. */
    bool is_deleted = work->entry && work->entry->list == ENTRY_LOOSE && work->has_result &&
                      work->is_cancelled && ticket->verdict.status == STATUS_CONFLICT;
    if (ticket->verdict.status != STATUS_OK && !is_deleted)
        pass_verdict(ticket);
    if (work->keeping.may_change && (work->has_run || work->ends_run))
        distrust_entry(ticket);
    return has_claims(ticket) && submit(ticket, do_release, on_released, then);
}

/* What the record is to be. */
static void plan_record(struct ticket *ticket, const struct store_entry *entry)
{
    const struct work *work = ticket->work;
    const struct saving *saving = &work->keeping.state;
    struct record *record = &ticket->written;
    *record = ticket->found;
    if (work->made)
        *record = (struct record){.id = work->ids[entry->is_session ? ID_SESSION : ID_RUN],
                                  .image = entry->state.image,
                                  .is_session = entry->is_session};
    record->is_waiting = entry->state.is_paused;
    if (saving->piece.size) {
        record->version = ticket->claims.holder;
        record->is_portable = isolet_session_is_portable(entry->state.session);
        record->state_size = saving->piece.size + (saving->is_whole ? 0 : record->state_size);
        record->first_size = saving->is_whole ? saving->piece.size : record->first_size;
        record->options_size = saving->options ? evbuffer_get_length(saving->options) : record->options_size;
    } else if (!record->is_session) { /* the run has ended */
        record->version = ticket->claims.holder;
        record->state_size = record->options_size = 0;
    }
    if (work->ends_run || (work->has_result && *work->ids[ID_RUN].text)) {
        record->run = work->ids[ID_RUN];
        record->answers = ticket->purpose == TO_ANSWER ? ticket->body : (struct digest_text){""};
        record->reply_size = work->ends_run ? 0 : evbuffer_get_length(work->keeping.reply);
        ticket->has_new_reply = true;
    }
}

static bool write_record(struct ticket *ticket, struct connection *connection)
{
    const struct work *work = ticket->work;
    const struct saving *saving = &work->keeping.state;
    const struct record *record = &ticket->written;
    const char *id = record->id.text;
    if (work->made)
        record_add(connection, work->tenant, &record->id, record->is_session, ticket->claims.holder);
    if (!record_write(connection, record, ticket->claims.holder))
        return false;
    if (saving->piece.size || !record->state_size)
        part_write(connection, id, PART_STATE, record->state_size - saving->piece.size,
                   (isolet_bytes){saving->piece.data, saving->piece.size});
    if (saving->options || !record->options_size)
        part_write(connection, id, PART_OPTIONS, 0,
                   saving->options ? bytes_of(saving->options) : LITERAL(""));
    if (ticket->has_new_reply)
        part_write(connection, id, PART_REPLY, 0,
                   record->reply_size ? bytes_of(work->keeping.reply) : LITERAL(""));
    return true;
}

static bool do_save(struct task *task, struct connection *connection)
{
    struct ticket *ticket = (struct ticket *)task;
    const struct work *work = ticket->work;
    clear_verdict(ticket);
    return ((!*ticket->claims.key.text ||
             key_write(connection, &ticket->claims, status_texts[work->status].number,
                       bytes_of(work->keeping.reply), &ticket->written.id)) &&
            (!*ticket->written.id.text || write_record(ticket, connection))) ||
           refuse_as_overtaken(ticket);
}

static void note_saved(struct ticket *ticket)
{
    struct work *work = ticket->work;
    const struct holdings nothing = {0};
    if (*ticket->claims.key.text)
        work->tenant->account.new_key_bytes += evbuffer_get_length(work->keeping.reply);
    if (!*ticket->written.id.text)
        return;
    (work->made ?: work->entry)->version = ticket->written.version;
    ledger_note_change(work->tenant, work->made ? nothing : record_holdings(&ticket->found),
                       record_holdings(&ticket->written));
}

static void on_saved(struct task *task)
{
    struct ticket *ticket = (struct ticket *)task;
    if (task->fault)
        refuse_for_fault(ticket, true);
    if (ticket->verdict.status == STATUS_OK)
        note_saved(ticket);
    else if (give_up(ticket, ticket->then))
        return;
    ticket->then(ticket->context);
}

bool ticket_close(struct ticket *ticket, ticket_then *then)
{
    if (!ticket)
        return false;
    struct work *work = ticket->work;
    ticket->is_closing = true;
    if (ticket->is_overtaken)
        refuse_as_overtaken(ticket);
    else if (ticket->is_stopping && work->is_cancelled && has_claims(ticket))
        refuse(ticket, STATUS_UNAVAILABLE, "the service is stopping, so nothing was saved");
    if (ticket_is_void(ticket) || work->status >= STATUS_BAD_REQUEST)
        return give_up(ticket, then);
    if (work->made ? config.state != NULL : *ticket->claims.entry.text)
        plan_record(ticket, work->made ?: work->entry);
    return (has_claims(ticket) || *ticket->written.id.text) && submit(ticket, do_save, on_saved, then);
}

/* ---- Making one ---- */

static const char *key_of(const struct ticket_order *order)
{
    return takes_key(order->purpose) && order->request->was_sent[HEAD_IDEMPOTENCY_KEY]
               ? order->request->head[HEAD_IDEMPOTENCY_KEY]
               : NULL;
}

struct digest_text ticket_key_digest(const struct tenant *tenant, const char *key)
{
    return digest_of_both(tenant->name, key);
}

bool ticket_has_key(const struct ticket *ticket, const struct digest_text *key)
{
    return ticket && strcmp(ticket->key.text, key->text) == 0;
}

bool ticket_may_be_repeat(const struct ticket_order *order)
{
    return key_of(order) || (config.state && order->purpose == TO_ANSWER);
}

/* One is added, since the client may have rounded down. */
static bool read_age(const struct request *request, uint64_t *age)
{
    *age = 0;
    if (!request->was_sent[HEAD_IDEMPOTENCY_AGE])
        return true;
    if (!option_count(request->head[HEAD_IDEMPOTENCY_AGE], age) || *age >= UINT32_MAX)
        return problem("an Idempotency-Age must be a whole number of seconds");
    ++*age;
    return true;
}

enum status ticket_check_key(const struct ticket_order *order)
{
    const char *key = key_of(order);
    bool is_sound = !key || (((*key && strlen(key) <= KEY_MAX) ||
                              problem("an Idempotency-Key must have 1 to %d bytes", KEY_MAX)) &&
                             read_age(order->request, &(uint64_t){0}));
    return is_sound ? STATUS_OK : STATUS_BAD_REQUEST;
}

struct ticket *ticket_new(const struct ticket_order *order, struct work *work, void *context)
{
    const char *key = key_of(order);
    if (!key && !order->named_key && !config.state)
        return NULL;
    struct ticket *ticket = allocate(sizeof *ticket);
    *ticket =
        (struct ticket){.work = work,
                        .context = context,
                        .purpose = order->purpose,
                        .kind = order->kind,
                        .refusal = order->refusal,
                        .refusal_text = order->refusal == STATUS_OK ? NULL : must(strdup(problem_text())),
                        .latest = order->latest ? reply_share(order->latest) : NULL,
                        .id = config.state ? order->id : (struct id){""},
                        .claims.holder = (int64_t)(checksum_of(isolet_text(id_new().text), 0) >> 1 | 1)};
    work->keeping.has_key = key != NULL;
    if (order->named_key)
        ticket->key = ticket_key_digest(work->tenant, order->named_key);
    if (!key)
        return ticket;
    work->tenant->account.new_keys++;
    read_age(order->request, &ticket->age);
    ticket->key = ticket_key_digest(work->tenant, key);
    ticket->target = digest_of_both(request_method(order->request), order->request->head[HEAD_TARGET]);
    return ticket;
}

bool ticket_outlasts_client(const struct ticket *ticket)
{
    return ticket && (*ticket->key.text || ticket->purpose == TO_ANSWER);
}

void ticket_free(struct ticket *ticket)
{
    if (!ticket)
        return;
    if (ticket->reminder)
        ticket->reminder->ticket = NULL;
    ticket->work->tenant->sending -= ticket->sending;
    clear_verdict(ticket);
    state_clear(&ticket->loaded);
    free(ticket->refusal_text);
    reply_release(ticket->latest);
    free(ticket);
}
