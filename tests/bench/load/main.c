/* Commands: one line on stdin, answered by one line of JSON. generator.py describes them.
 * A template is given as the name of a file. The program ends when stdin closes. */
#include "load.h"

#include <inttypes.h>

static LIST(Batch *) batches;
static Batch *awaited;

static char *word(void) { return must(strtok(NULL, " \n"), "missing argument"); }
static int64_t number(void) { return atoll(word()); }
static Batch *batch_argument(void) { return batches.at[number()]; }

static Bytes template(void) {
    char *name = word(), part[65536];
    FILE *file = must(fopen(name, "rb"), name);
    Bytes bytes = {0};
    do append(&bytes, part, fread(part, 1, sizeof part, file));
    while (!feof(file));
    fclose(file);
    return bytes;
}

static void put(const char *name, int64_t value) { printf("\"%s\":%" PRId64 ",", name, value); }

/* Every answer carries the faults so far. */
static void end_answer(void) {
    printf("\"faults\":{\"lost\":%" PRId64 ",\"repeated\":%" PRId64 ",\"reordered\":%" PRId64
           ",\"misrouted\":%" PRId64 ",\"broken\":%" PRId64 "}}\n",
           faults.lost, faults.repeated, faults.reordered, faults.misrouted, faults.broken);
    fflush(stdout);
}

static int ascending(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static void put_percentiles(const char *name, Times times) {
    if (!times.len) {
        printf("\"%s\":[0,0,0],", name);
        return;
    }
    qsort(times.at, times.len, sizeof *times.at, ascending);
    printf("\"%s\":[%" PRId64 ",%" PRId64 ",%" PRId64 "],", name, times.at[times.len / 2],
           times.at[times.len * 99 / 100], times.at[times.len - 1]);
}

static Batch *new_batch(void) {
    Batch *batch = NEW(Batch);
    put("batch", batches.len);
    PUSH(batches, batch);
    batch->port = number();
    batch->request = template();
    batch->ending = template();
    return batch;
}

static void do_runs(void) {
    Batch *batch = new_batch();
    batch->events = number();
    batch->held = number();
    batch->head = template();
    batch->event = template();
    batch->tail = template();
}

static void do_readers(void) {
    Batch *batch = new_batch();
    batch->source = batch_argument();
}

static void do_answer(void) {
    Bytes request_line = template();
    add_answer(request_line, template());
}

static void do_settle(void) {
    awaited = batch_argument();
    awaited->settled = 0;
}

static void do_start(void) {
    do_settle();
    awaited->to_start = number();
    awaited->at_once = number();
    awaited->began = awaited->last_heard = now_us();
    awaited->deadline = awaited->began + number();
    awaited->first_event.len = awaited->body_bytes = 0;
    launch(awaited, NULL);
}

static void do_finish(void) {
    do_settle();
    awaited->held = false;
    for (size_t i = 0; i < awaited->streams.len; i++) pump(awaited->streams.at[i]);
}

static void do_drop(void) {
    Batch *batch = batch_argument();
    for (size_t i = 0; i < batch->readers.len; i++) drop(batch->readers.at[i]);
}

static void do_publish(void) {
    Batch *batch = batch_argument();
    int port = number();
    for (size_t i = 0; i < batch->streams.len; i++) publish(batch->streams.at[i], port);
}

static void do_pace(void) {
    Batch *batch = batch_argument();
    size_t streams = number();
    set_pace(batch, streams, number());
}

static void do_open(void) {
    window.delay.len = window.lateness.len = window.delivered = window.closed = 0;
    window.opened = now_us();
}

static void do_close(void) { window.closed = now_us(); }

static void do_tally(void) {
    put("delivered", window.delivered);
    put_percentiles("delay", window.delay);
    put_percentiles("lateness", window.lateness);
}

static void report(Batch *batch) {
    put("started", batch->first_event.len);
    put("elapsed", batch->last_heard - batch->began);
    put("body_bytes", batch->body_bytes);
    put("last_stream", batch->streams.len ? batch->streams.at[batch->streams.len - 1]->id : -1);
    put_percentiles("first_event", batch->first_event);
    printf("\"location\":\"%s\",", batch->location);
    end_answer();
}

static const struct { const char *name; void (*run)(void); } COMMANDS[] = {
    {"runs", do_runs},     {"readers", do_readers}, {"answer", do_answer}, {"start", do_start},
    {"settle", do_settle}, {"finish", do_finish},   {"drop", do_drop},     {"publish", do_publish},
    {"pace", do_pace},     {"open", do_open},       {"close", do_close},   {"tally", do_tally},
};

static void on_command(Conn *conn, char *data, size_t len) {
    append(&conn->in, data, len);
    if (data[len - 1] != '\n') return;
    conn->in.len = 0;
    char *name = strtok(conn->in.at, " \n");
    putchar('{');
    for (size_t i = 0; i < sizeof COMMANDS / sizeof *COMMANDS; i++)
        if (!strcmp(name, COMMANDS[i].name)) COMMANDS[i].run();
    if (!awaited) end_answer();
}

static void on_end_of_input(Conn *conn) {
    (void)conn;
    exit(0);
}

int main(void) {
    static const Role control = {on_command, NULL, on_end_of_input};
    net_watch(0, &control);
    putchar('{');
    put("port", net_listen(&upstream_role));
    end_answer();
    for (;;) {
        net_poll(send_due());
        if (awaited && is_settled(awaited)) {
            report(awaited);
            awaited = NULL;
        }
    }
}
