/* The load generator: a mock upstream and its readers in one epoll loop.
 *
 * It knows HTTP/1.1 and no streaming protocol. Requests and frames are templates, in which it
 * fills in two things: "job-######" becomes the stream's number, so that the upstream can tell
 * which stream a relayed request is for, and '^' is followed by a stamp, which readers look for
 * in whatever the relay makes of the frame.
 *
 * The process lives for one workload, so it frees buffers but keeps its small records. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOB "job-"
enum { JOB_DIGITS = 6 };

/* A stamp is hexadecimal: the stream, the event's number, and when it was sent (0 if unpaced). */
enum { STREAM_DIGITS = 5, NUMBER_DIGITS = 6, TIME_DIGITS = 9 };
enum { STAMP_DIGITS = STREAM_DIGITS + NUMBER_DIGITS + TIME_DIGITS };

#define LIST(type) struct { type *at; size_t len, cap; }
#define RESERVE(list, more) do { \
    if ((list).len + (more) > (list).cap) { \
        (list).cap = 2 * ((list).len + (more)); \
        (list).at = must(realloc((list).at, (list).cap * sizeof *(list).at), "realloc"); \
    } } while (0)
#define PUSH(list, item) do { RESERVE(list, 1); (list).at[(list).len++] = (item); } while (0)
#define NEW(type) ((type *)must(calloc(1, sizeof(type)), "calloc"))

typedef LIST(char) Bytes; /* always followed by a NUL, once appended to */
typedef LIST(int64_t) Times;
typedef struct Conn Conn;
typedef struct Batch Batch;

typedef struct {
    void (*received)(Conn *, char *data, size_t len);
    void (*drained)(Conn *);
    void (*closed)(Conn *);
} Role;

struct Conn {
    int fd;
    const Role *role;
    void *owner;
    Bytes in, out;
    size_t flushed;
};

typedef struct {
    Batch *batch;
    Conn *feed;
    int64_t id, sent, owed;
    bool served, ended;
} Stream;

typedef struct {
    Batch *batch;
    Stream *stream;
    Conn *conn;
    int64_t asked_at, next, gap_from, gap_to;
    /* From CHUNK_DATA on, what arrives is body. */
    enum { HEAD, CHUNK_SIZE, CHUNK_END, LAST_LINE, CHUNK_DATA, SIZED, UNTIL_CLOSE, DONE } state;
    size_t remaining;
    bool in_flight, in_stamp, reusable, accepted;
    char stamp[STAMP_DIGITS], last[256];
    size_t stamp_len, last_len;
} Reader;

/* Runs of one kind, or further readers of the runs of `source`. */
struct Batch {
    Batch *source;
    int port;       /* 0: someone else sends the requests */
    int64_t events; /* sent as fast as they are taken */
    bool held;      /* then stay open, for paced events */
    Bytes request, ending, head, event, tail;
    LIST(Stream *) streams;
    LIST(Reader *) readers;
    size_t to_start, in_flight, at_once, settled;
    int64_t began, deadline, last_heard, body_bytes;
    Times first_event;
    char location[256];
};

typedef struct { int64_t lost, repeated, reordered, misrouted, broken; } Faults;
typedef struct { int64_t opened, closed, delivered; Times delay, lateness; } Window;
extern Faults faults;
extern Window window;

static inline int hex_digit(char c) { return c <= '9' ? c - '0' : (c | 32) - 'a' + 10; }

/* net.c */
void *must(void *result, const char *what);
int64_t now_us(void);
void append(Bytes *, const char *data, size_t len);
int net_listen(const Role *);
Conn *net_watch(int fd, const Role *);
Conn *net_connect(int port, const Role *);
void net_send(Conn *, const char *data, size_t len);
void net_call_back(Conn *);
void net_close(Conn *);
void net_poll(int64_t timeout_us);
const char *header(const char *head, const char *name);

/* upstream.c */
extern const Role upstream_role;
void add_answer(Bytes request_line, Bytes response);
Stream *new_stream(Batch *);
void send_filled(Conn *, Bytes template, const Stream *);
void pump(Stream *);
void publish(Stream *, int port);
void set_pace(Batch *, size_t streams, int64_t period_us);
int64_t send_due(void);

/* reader.c */
void launch(Batch *, Conn *idle);
bool is_settled(Batch *);
void drop(Reader *);

/* check.c */
void check_body(Reader *, const char *data, size_t len);
void check_end(Reader *, bool terminated);
bool in_window(int64_t time);
