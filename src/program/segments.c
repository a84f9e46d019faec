#include "program/segments.h"

enum { HEADER_SIZE = 8, DATA_SECTION = 11, DATA_COUNT_SECTION = 12, I32_CONST = 0x41, END = 0x0b };

/* Every run copies the zeros between joined segments too, so a few segments are better left alone. */
enum { JOIN_FROM = 16, PADDING_MAX = 16 << 20 };

struct segment {
    isolet_bytes head; /* all that comes before the content */
    uint64_t address;
    isolet_bytes content;
};

/* Reads the next segment if it is for the first memory, at a constant address. */
static bool read_segment(struct reader *section, struct segment *out)
{
    struct reader ahead = *section;
    if (!ahead.rest.size || reader_number(&ahead) != 0 || *reader_take(&ahead, 1).data != I32_CONST)
        return false;
    out->address = reader_number(&ahead);
    bool is_negative = ahead.rest.data[-1] & 0x40;
    if (is_negative || *reader_take(&ahead, 1).data != END)
        return false;
    out->head = (isolet_bytes){section->rest.data, section->rest.size - ahead.rest.size};
    out->content = reader_field(&ahead);
    *section = ahead;
    return true;
}

/* The segments that a section starts with, as far as read_segment takes them. */
struct span {
    struct segment lowest;
    uint64_t size, count;
};

static struct span measure(struct reader section)
{
    struct span span = {0};
    uint64_t end = 0;
    for (struct segment each; read_segment(&section, &each); span.count++) {
        if (span.count == 0 || each.address < span.lowest.address)
            span.lowest = each;
        if (each.address + each.content.size > end)
            end = each.address + each.content.size;
    }
    span.size = end - span.lowest.address;
    return span;
}

/* Only the first segments are joined, so no padding covers earlier data. Where code can name segments, an
 * empty passive one keeps each number, since that is what an active one becomes. */
static bool join(struct reader section, bool keeps_numbers, struct buffer *out)
{
    uint64_t count = reader_number(&section);
    struct span span = measure(section);
    if (span.count < JOIN_FROM || span.size > section.rest.size + PADDING_MAX)
        return false;
    buffer_put_number(out, keeps_numbers ? count : count - span.count + 1);
    buffer_put_bytes(out, span.lowest.head);
    buffer_put_number(out, span.size);
    char *image = buffer_extend(out, span.size);
    if (!image)
        return false;
    memset(image, 0, span.size);
    for (struct segment each; read_segment(&section, &each);)
        memcpy(image + (each.address - span.lowest.address), each.content.data, each.content.size);
    for (uint64_t i = 1; keeps_numbers && i < span.count; i++)
        buffer_put_bytes(out, LITERAL("\1\0"));
    buffer_put_bytes(out, section.rest);
    return !out->status;
}

void segments_join(isolet_bytes module, struct buffer *out)
{
    struct reader sections = {module, false};
    struct buffer joined = BUFFER(SIZE_MAX);
    bool has_count = false;
    buffer_put_bytes(out, reader_take(&sections, HEADER_SIZE));
    while (sections.rest.size) {
        const char *start = sections.rest.data;
        uint64_t id = reader_number(&sections);
        struct reader section = {reader_field(&sections), false};
        has_count |= id == DATA_COUNT_SECTION;
        if (id == DATA_SECTION && join(section, has_count, &joined)) {
            buffer_put_number(out, id);
            buffer_put_field(out, buffer_bytes(&joined));
        } else {
            buffer_put(out, start, (size_t)(sections.rest.data - start));
        }
    }
    buffer_clear(&joined);
}
