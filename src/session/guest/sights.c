/* Records and replays what a guest learns of mounted folders, so that a replay never reads the host.
 *
 * A stretch is the time from one of the guest's waits to the next. Within one, a question always has the same
 * answer. In a later one the host is asked again, but only an answer that differs is recorded. A replay finds
 * answers by their questions and not by their order, since another image may ask in another. */
#include "session/guest/sights.h"

#include "fs/fs.h"
#include "fs/mounts.h"

#include <search.h>
#include <stdlib.h>

/* The index takes more memory than the records, so it has a limit of its own. */
enum { QUESTIONS_MAX = 500000 };

struct sight {
    isolet_bytes question;
    size_t at;        /* of its record */
    uint64_t stretch; /* in which the host last said so */
    char bytes[];
};

static int compare_sights(const void *a, const void *b)
{
    return name_compare(((const struct sight *)a)->question, ((const struct sight *)b)->question);
}

static struct sight *find(struct sights *sights, isolet_bytes question)
{
    void *found = tfind(&(struct sight){.question = question}, &sights->index, compare_sights);
    return found ? *(struct sight **)found : NULL;
}

/* False if the index has no room. */
static bool note(struct sights *sights, isolet_bytes question, size_t at)
{
    struct sight *sight = find(sights, question);
    if (!sight) {
        if (sights->count == QUESTIONS_MAX)
            return false;
        sight = malloc(sizeof *sight + question.size);
        if (sight)
            sight->question =
                (isolet_bytes){memcpy(sight->bytes, question.data, question.size), question.size};
        if (!sight || !tsearch(sight, &sights->index, compare_sights)) {
            free(sight);
            sights->is_starved = true;
            return false;
        }
        sights->count++;
    }
    sight->at = at;
    sight->stretch = sights->stretch;
    return true;
}

static isolet_bytes answer_of(const struct buffer *journal, const struct sight *sight)
{
    struct record record;
    cursor_peek(&(struct cursor){journal, sight->at}, &record);
    return record.sight.answer;
}

/* What another image asks in addition is taken not to exist. If that matters, the turn ends otherwise. */
static isolet_bytes recall(struct sights *sights, const struct cursor *script, isolet_bytes question)
{
    static const char absent = GUEST_ENOENT;
    for (;;) {
        struct record record;
        size_t end = cursor_peek(&(struct cursor){script->journal, sights->scanned}, &record);
        if (record.type == RECORD_NONE || record.type == RECORD_BROKEN ||
            (record.type == RECORD_WAKE && sights->scanned >= script->at))
            break;
        if (record.type == RECORD_SIGHT)
            note(sights, record.sight.question, sights->scanned);
        sights->scanned = end;
    }
    const struct sight *sight = find(sights, question);
    return sight ? answer_of(script->journal, sight) : (isolet_bytes){&absent, 1};
}

/* A file is read in many small pieces, which all ask for the same block. */
static isolet_bytes ask_host(struct sights *sights, isolet_bytes question)
{
    if (!bytes_equal(question, buffer_bytes(&sights->question))) {
        sights->question.ceiling = sights->answer.ceiling = SIZE_MAX;
        buffer_truncate(&sights->question, 0);
        buffer_truncate(&sights->answer, 0);
        buffer_put_bytes(&sights->question, question);
        mounts_answer(sights->mounts, question, &sights->answer);
    }
    sights->is_starved |= sights->answer.status != ISOLET_OK;
    return sights->is_starved ? LITERAL("") : buffer_bytes(&sights->answer);
}

isolet_bytes sights_ask(struct sights *sights, const struct cursor *script, isolet_bytes question)
{
    struct buffer *journal = sights->journal;
    if (script)
        return recall(sights, script, question);
    if (!journal || journal->status)
        return ask_host(sights, question);
    struct sight *sight = find(sights, question);
    if (sight && sight->stretch == sights->stretch)
        return answer_of(journal, sight);
    isolet_bytes answer = ask_host(sights, question);
    if (sight && bytes_equal(answer, answer_of(journal, sight)))
        sight->stretch = sights->stretch;
    else if (note(sights, question, journal->size))
        journal_put(journal, &(struct record){.type = RECORD_SIGHT,
                                              .sight = {.question = question, .answer = answer}});
    else
        journal->status = ISOLET_E_LIMIT;
    return answer;
}

void sights_wake(struct sights *sights)
{
    sights->stretch++;
    sights->question.size = 0;
}

void sights_go_live(struct sights *sights, isolet_mounts *mounts, struct buffer *journal)
{
    sights_clear(sights);
    sights->mounts = mounts_retain(mounts);
    sights->journal = journal;
}

void sights_clear(struct sights *sights)
{
    while (sights->index) {
        struct sight *sight = *(struct sight **)sights->index;
        tdelete(sight, &sights->index, compare_sights);
        free(sight);
    }
    mounts_release(sights->mounts);
    buffer_clear(&sights->question);
    buffer_clear(&sights->answer);
    *sights = (struct sights){0};
}
