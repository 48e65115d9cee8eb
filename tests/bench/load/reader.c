/* Readers: send a request, take the HTTP framing off the answer, and pass the body to check.c. */
#include "load.h"

#include <ctype.h>

static const Role reader_role;

static void start_reader(Batch *batch, Stream *stream, Conn *conn) {
    Reader *reader = NEW(Reader);
    *reader = (Reader){.batch = batch, .stream = stream, .asked_at = now_us(), .in_flight = true};
    reader->conn = conn ? conn : net_connect(batch->port, &reader_role);
    reader->conn->owner = reader;
    batch->in_flight++;
    PUSH(batch->readers, reader);
    send_filled(reader->conn, batch->request, stream);
}

static Stream *next_stream(Batch *batch) {
    Batch *source = batch->source;
    return source ? source->streams.at[batch->readers.len % source->streams.len]
                  : new_stream(batch);
}

/* Start what the batch has room for. An idle connection is reused, as a proxy in front would. */
void launch(Batch *batch, Conn *idle) {
    if (now_us() > batch->deadline) batch->to_start = 0;
    for (; batch->to_start && batch->in_flight < batch->at_once; batch->to_start--) {
        Stream *stream = next_stream(batch);
        if (batch->port) start_reader(batch, stream, idle);
        idle = NULL;
    }
    if (idle) net_close(idle);
}

static void make_room(Reader *reader, Conn *idle) {
    reader->batch->in_flight -= reader->in_flight;
    reader->in_flight = false;
    launch(reader->batch, idle);
}

static void finish(Reader *reader, bool terminated) {
    Conn *conn = reader->conn;
    reader->state = DONE;
    reader->batch->last_heard = now_us();
    check_end(reader, terminated);
    if (conn->fd >= 0 && !reader->reusable) net_close(conn);
    make_room(reader, conn->fd >= 0 ? conn : NULL);
}

void drop(Reader *reader) {
    if (reader->state != DONE) net_close(reader->conn);
    reader->state = DONE;
}

static void on_first_event(Reader *reader) {
    Batch *batch = reader->batch;
    PUSH(batch->first_event, now_us() - reader->asked_at);
    if (!batch->source) pump(reader->stream);
    if (reader->stream->batch->held) make_room(reader, NULL);
}

static void parse_head(Reader *reader, const char *head) {
    const char *length = header(head, "\ncontent-length:"), *location = header(head, "\nlocation:");
    reader->accepted = !strncmp(head, "HTTP/1.1 200", 12);
    reader->reusable = !strcasestr(head, "\nconnection: close");
    reader->remaining = length ? atol(length) : 0;
    reader->state = header(head, "\ntransfer-encoding:") ? CHUNK_SIZE : length ? SIZED : UNTIL_CLOSE;
    if (location) sscanf(location, "%255s", reader->batch->location);
    if (!reader->accepted) fprintf(stderr, "%.*s\n", (int)strcspn(head, "\r"), head);
}

/* Each take_ function returns how many bytes it used. */
static size_t take_head(Reader *reader, const char *data, size_t len) {
    Bytes *head = &reader->conn->in;
    size_t before = head->len;
    append(head, data, len);
    char *end = strstr(head->at, "\r\n\r\n");
    if (!end) return len;
    *end = 0;
    head->len = 0;
    parse_head(reader, head->at);
    return end + 4 - head->at - before;
}

static size_t take_data(Reader *reader, const char *data, size_t len) {
    if (reader->state != UNTIL_CLOSE) {
        if (len > reader->remaining) len = reader->remaining;
        reader->remaining -= len;
    }
    bool was_waiting = !reader->next;
    check_body(reader, data, len);
    if (was_waiting && reader->next) on_first_event(reader);
    if (reader->state == CHUNK_DATA && !reader->remaining) reader->state = CHUNK_END;
    return len;
}

static size_t take_framing(Reader *reader, char c) {
    if (reader->state == CHUNK_SIZE && isxdigit(c))
        reader->remaining = reader->remaining * 16 + hex_digit(c);
    if (c != '\n') return 1;
    if (reader->state == LAST_LINE) finish(reader, true);
    else if (reader->state == CHUNK_END) reader->state = CHUNK_SIZE;
    else reader->state = reader->remaining ? CHUNK_DATA : LAST_LINE;
    return 1;
}

static void on_bytes(Conn *conn, char *data, size_t len) {
    Reader *reader = conn->owner;
    for (char *end = data + len; data < end && reader->state != DONE;) {
        if (reader->state == HEAD) data += take_head(reader, data, end - data);
        else if (reader->state >= CHUNK_DATA) data += take_data(reader, data, end - data);
        else data += take_framing(reader, *data);
        if (reader->state == SIZED && !reader->remaining) finish(reader, true);
    }
    reader->batch->last_heard = now_us();
}

static void on_closed(Conn *conn) {
    Reader *reader = conn->owner;
    finish(reader, reader->state == UNTIL_CLOSE);
}

static const Role reader_role = {on_bytes, NULL, on_closed};

static bool has_everything(const Reader *reader) {
    const Stream *stream = reader->stream;
    return reader->state == DONE ||
           (stream->batch->held && !stream->owed && reader->next == stream->sent);
}

/* True once every reader has ended, or has all that its held stream has sent. */
bool is_settled(Batch *batch) {
    while (batch->settled < batch->readers.len && has_everything(batch->readers.at[batch->settled]))
        batch->settled++;
    return !batch->to_start && batch->settled == batch->readers.len;
}
