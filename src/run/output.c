/* Keeps a run's output, and reports it in the order written. Each stream is one buffer, which the result
 * lends. A list of stretches says where the writing changed from one stream to the other. */
#include "run/output.h"

#include "base/utf8.h"

struct stretch {
    size_t end;
    isolet_stream stream;
};

void output_init(struct output *output, uint64_t limit, bool events)
{
    *output = (struct output){.streams = {BUFFER(limit), BUFFER(limit)},
                              .room = limit,
                              .events = events,
                              .order = BUFFER(buffer_bound(limit, sizeof(struct stretch), 0))};
}

void output_clear(struct output *output)
{
    buffer_clear(&output->streams[0]);
    buffer_clear(&output->streams[1]);
    buffer_clear(&output->order);
}

static void note_stretch(struct output *output, struct stretch stretch)
{
    struct stretch *last =
        output_has_event(output) ? (struct stretch *)(output->order.data + output->order.size) - 1 : NULL;
    if (last && last->stream == stretch.stream)
        *last = stretch;
    else
        buffer_put(&output->order, &stretch, sizeof stretch);
}

void output_write(struct output *output, isolet_stream stream, isolet_bytes bytes)
{
    struct buffer *kept = &output->streams[stream - ISOLET_STDOUT];
    if (bytes.size > output->room) {
        bytes.size = utf8_whole_prefix((isolet_bytes){bytes.data, output->room});
        output->room = bytes.size;
        output->truncated = true;
    }
    output->room -= bytes.size;
    buffer_put_bytes(kept, bytes);
    if (!kept->status && output->events && bytes.size)
        note_stretch(output, (struct stretch){kept->size, stream});
    output->is_starved |= kept->status || output->order.status;
}

static bool report(struct output *output, isolet_stream stream, size_t end, bool whole, isolet_event *event)
{
    size_t *reported = &output->reported[stream - ISOLET_STDOUT];
    isolet_bytes text = {output_bytes(output, stream).data + *reported, end - *reported};
    if (whole)
        text.size = utf8_whole_prefix(text);
    if (text.size == 0)
        return false;
    *reported += text.size;
    *event = (isolet_event){.type = ISOLET_EVENT_OUTPUT, .stream = stream, .text = text};
    return true;
}

bool output_next(struct output *output, bool last, isolet_event *event)
{
    if (!output->events)
        return false;
    while (output_has_event(output)) {
        struct stretch stretch = *(struct stretch *)(output->order.data + output->order_next);
        output->order_next += sizeof stretch;
        if (report(output, stretch.stream, stretch.end, true, event))
            return true;
    }
    buffer_truncate(&output->order, 0);
    output->order_next = 0;
    return last && (report(output, ISOLET_STDOUT, output->streams[0].size, false, event) ||
                    report(output, ISOLET_STDERR, output->streams[1].size, false, event));
}
