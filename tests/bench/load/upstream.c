/* The mock upstream: answers a relay's requests with stamped events, in bursts or at a pace. */
#include "load.h"

enum { BURST_BYTES = 64 * 1024, DUE_AT_ONCE = 64 };

/* A prime above any number of streams: turn * STRIDE visits them all, in scattered order. */
static const uint64_t STRIDE = 1000003;

typedef struct { Bytes request_line, response; } Answer;
static LIST(Answer) answers;
static LIST(Stream *) streams;
static struct { Batch *batch; size_t streams; int64_t period, began, turn; } pace;
static Bytes scratch;

void add_answer(Bytes request_line, Bytes response) {
    PUSH(answers, ((Answer){request_line, response}));
}

Stream *new_stream(Batch *batch) {
    Stream *stream = NEW(Stream);
    *stream = (Stream){.batch = batch, .id = streams.len, .owed = batch->events};
    PUSH(streams, stream);
    PUSH(batch->streams, stream);
    return stream;
}

static char *put_number(char *at, int digits, int base, int64_t value) {
    for (int i = digits; i--; value /= base) at[i] = "0123456789abcdef"[value % base];
    return at + digits;
}

static void add_filled(Bytes template, const Stream *stream) {
    append(&scratch, template.at, template.len);
    char *at = scratch.at + scratch.len - template.len;
    while ((at = strstr(at, JOB "######")))
        at = put_number(at + strlen(JOB), JOB_DIGITS, 10, stream->id);
}

static void add_event(Stream *stream, int64_t time) {
    Bytes event = stream->batch->event;
    append(&scratch, event.at, event.len);
    char *at = strchr(scratch.at + scratch.len - event.len, '^') + 1;
    at = put_number(at, STREAM_DIGITS, 16, stream->id);
    at = put_number(at, NUMBER_DIGITS, 16, stream->sent++);
    put_number(at, TIME_DIGITS, 16, time);
}

static void send_scratch(Conn *conn) {
    net_send(conn, scratch.at, scratch.len);
    scratch.len = 0;
}

void send_filled(Conn *conn, Bytes template, const Stream *stream) {
    add_filled(template, stream);
    send_scratch(conn);
}

/* Send the next part of the burst, and the stream's end after the last part. */
void pump(Stream *stream) {
    Conn *feed = stream->feed;
    if (!feed) return;
    for (; stream->owed && scratch.len < BURST_BYTES; stream->owed--) add_event(stream, 0);
    if (!stream->owed && !stream->batch->held) {
        add_filled(stream->batch->tail, stream);
        stream->ended = true;
        stream->feed = feed->owner = NULL;
    }
    send_scratch(feed);
    if (stream->owed) net_call_back(feed);
}

/* The first event goes alone, and the rest when the reader has it, so that it can be timed. */
static void serve(Conn *conn, Stream *stream) {
    stream->served = true;
    stream->feed = conn;
    conn->owner = stream;
    add_filled(stream->batch->head, stream);
    add_event(stream, 0);
    stream->owed--;
    send_scratch(conn);
    if (!stream->batch->port) pump(stream);
}

static Stream *stream_named_in(const char *request) {
    const char *name = strstr(request, JOB);
    size_t id = name ? strtoul(name + strlen(JOB), NULL, 10) : SIZE_MAX;
    return id < streams.len ? streams.at[id] : NULL;
}

static void answer(Conn *conn, const char *request) {
    size_t line = strcspn(request, "\r");
    for (Answer *known = answers.at; known < answers.at + answers.len; known++) {
        if (memmem(request, line, known->request_line.at, known->request_line.len)) {
            net_send(conn, known->response.at, known->response.len);
            return;
        }
    }
    Stream *stream = stream_named_in(request);
    if (stream && !stream->served) {
        serve(conn, stream);
        return;
    }
    static const char refusal[] = "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";
    fprintf(stderr, "the upstream did not expect %.*s\n", (int)line, request);
    net_send(conn, refusal, strlen(refusal));
}

static bool is_whole(Bytes request) {
    char *end = memmem(request.at, request.len, "\r\n\r\n", 4);
    if (!end) return false;
    *end = 0;
    const char *length = header(request.at, "\ncontent-length:");
    bool chunked = header(request.at, "\ntransfer-encoding:");
    *end = '\r';
    if (chunked) return !strcmp(request.at + request.len - 7, "\r\n0\r\n\r\n");
    return request.at + request.len >= end + 4 + (length ? atol(length) : 0);
}

static void on_request_bytes(Conn *conn, char *data, size_t len) {
    append(&conn->in, data, len);
    if (!is_whole(conn->in)) return;
    conn->in.len = 0;
    answer(conn, conn->in.at);
}

static void on_drained(Conn *conn) {
    if (conn->owner) pump(conn->owner);
}

static void on_closed(Conn *conn) {
    if (conn->owner) ((Stream *)conn->owner)->feed = NULL;
}

static void ignore(Conn *conn, char *data, size_t len) { (void)conn, (void)data, (void)len; }

const Role upstream_role = {on_request_bytes, on_drained, on_closed};
static const Role publisher_role = {ignore, on_drained, on_closed};

/* For a relay that is pushed to: each event is a request on a connection of ours. */
void publish(Stream *stream, int port) { serve(net_connect(port, &publisher_role), stream); }

void set_pace(Batch *batch, size_t count, int64_t period_us) {
    pace.batch = batch;
    pace.streams = count < batch->streams.len ? count : batch->streams.len;
    pace.period = period_us;
    pace.began = now_us();
    pace.turn = 0;
}

/* The streams take turns at even intervals. Returns the wait for the next turn, or -1. */
int64_t send_due(void) {
    if (!pace.streams) return -1;
    for (int i = 0; i < DUE_AT_ONCE; i++, pace.turn++) {
        int64_t now = now_us(), due = pace.began + pace.turn * pace.period / (int64_t)pace.streams;
        if (due > now) return due - now;
        Stream *stream = pace.batch->streams.at[pace.turn * STRIDE % pace.streams];
        if (!stream->feed) continue;
        if (in_window(now)) PUSH(window.lateness, now - due);
        add_event(stream, now);
        send_scratch(stream->feed);
    }
    return 0;
}
