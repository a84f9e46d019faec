#include "session/journal.h"

static const struct {
    uint8_t numbers, fields;
} shapes[] = {
    [RECORD_TURN] = {3, 3}, [RECORD_TICK] = {2, 0}, [RECORD_ANSWER] = {2, 1},
    [RECORD_WAKE] = {2, 0}, [RECORD_END] = {1, 0},
};

void journal_put(struct buffer *journal, const struct record *record)
{
    if (!journal)
        return;
    buffer_put_number(journal, record->type);
    for (size_t i = 0; i < shapes[record->type].numbers; i++)
        buffer_put_number(journal, record->numbers[i]);
    for (size_t i = 0; i < shapes[record->type].fields; i++)
        buffer_put_field(journal, record->fields[i]);
}

size_t cursor_peek(const struct cursor *cursor, struct record *record)
{
    const struct buffer *journal = cursor->journal;
    *record = (struct record){.type = cursor->at < journal->size ? RECORD_BROKEN : RECORD_NONE};
    if (record->type == RECORD_NONE)
        return cursor->at;
    struct reader reader = {{journal->data + cursor->at, journal->size - cursor->at}, false};
    uint64_t type = reader_number(&reader);
    if (type == RECORD_NONE || type >= RECORD_BROKEN)
        return cursor->at;
    for (size_t i = 0; i < shapes[type].numbers; i++)
        record->numbers[i] = reader_number(&reader);
    for (size_t i = 0; i < shapes[type].fields; i++)
        record->fields[i] = reader_field(&reader);
    if (!reader.failed)
        record->type = (enum record_type)type;
    return journal->size - reader.rest.size;
}
