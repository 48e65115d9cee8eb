/* The checker: each reader must see its own stream's events once and in order, then the end. */
#include "load.h"

#include <endian.h>

enum { FAULTS_DESCRIBED = 3 };

Faults faults;
Window window;

bool in_window(int64_t time) {
    return window.opened && time >= window.opened && (!window.closed || time < window.closed);
}

/* Eight hex digits at once, or the checker would be slower than the replays that it times. */
static uint64_t eight_digits(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    word = be64toh(word);
    word = (word & 0x0f0f0f0f0f0f0f0f) + (word >> 6 & 0x0101010101010101) * 9;
    word = (word | word >> 4) & 0x00ff00ff00ff00ff;
    word = (word | word >> 8) & 0x0000ffff0000ffff;
    return (word | word >> 16) & 0xffffffff;
}

/* A field of fewer than eight digits, with more of its stamp behind it. */
static int64_t field(const char *at, int digits) { return eight_digits(at) >> 4 * (8 - digits); }

/* Skipped events count as lost until they turn up late. */
static void check_order(Reader *reader, int64_t number) {
    if (number > reader->next) {
        faults.lost += number - reader->next;
        reader->gap_from = reader->next;
        reader->gap_to = number;
    }
    if (number >= reader->next) {
        reader->next = number + 1;
    } else if (number >= reader->gap_from && number < reader->gap_to) {
        faults.lost--;
        faults.reordered++;
    } else {
        faults.repeated++;
    }
}

/* Delay belongs to the window in which the event was sent, however late it arrives. */
static void time_event(int64_t sent) {
    int64_t now = now_us();
    window.delivered += in_window(now);
    if (in_window(sent)) PUSH(window.delay, now - sent);
}

static void check_stamp(Reader *reader, const char *stamp) {
    if (field(stamp, STREAM_DIGITS) != reader->stream->id) {
        faults.misrouted++;
        return;
    }
    check_order(reader, field(stamp + STREAM_DIGITS, NUMBER_DIGITS));
    const char *time = stamp + STREAM_DIGITS + NUMBER_DIGITS;
    int64_t sent = field(time, TIME_DIGITS - 8) << 32 | eight_digits(time + TIME_DIGITS - 8);
    if (sent) time_event(sent);
}

static void remember_last(Reader *reader, const char *data, size_t len) {
    size_t room = sizeof reader->last;
    size_t fresh = len < room ? len : room;
    size_t kept = reader->last_len < room - fresh ? reader->last_len : room - fresh;
    memmove(reader->last, reader->last + reader->last_len - kept, kept);
    memcpy(reader->last + kept, data + len - fresh, fresh);
    reader->last_len = kept + fresh;
}

void check_body(Reader *reader, const char *data, size_t len) {
    reader->batch->body_bytes += len;
    remember_last(reader, data, len);
    if (!reader->accepted) return;
    for (const char *end = data + len; data < end;) {
        if (!reader->in_stamp) {
            if (!(data = memchr(data, '^', end - data))) return;
            data++;
        }
        if (!reader->in_stamp && end - data >= STAMP_DIGITS) {
            check_stamp(reader, data);
            data += STAMP_DIGITS;
            continue;
        }
        /* A read or an HTTP chunk may end inside a stamp. */
        size_t wanted = STAMP_DIGITS - reader->stamp_len, left = end - data;
        size_t taken = wanted < left ? wanted : left;
        memcpy(reader->stamp + reader->stamp_len, data, taken);
        data += taken;
        reader->in_stamp = taken < wanted;
        reader->stamp_len = reader->in_stamp ? reader->stamp_len + taken : 0;
        if (!reader->in_stamp) check_stamp(reader, reader->stamp);
    }
}

void check_end(Reader *reader, bool terminated) {
    Bytes ending = reader->batch->ending;
    faults.lost += reader->stream->sent - reader->next;
    if (terminated && reader->accepted && reader->stream->ended &&
        memmem(reader->last, reader->last_len, ending.at, ending.len))
        return;
    if (faults.broken++ < FAULTS_DESCRIBED)
        fprintf(stderr, "a stream %s after: %.*s\n", terminated ? "ended wrongly" : "was cut",
                (int)reader->last_len, reader->last);
}
