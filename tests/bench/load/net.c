/* Non-blocking loopback sockets on one epoll set. */
#include "load.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* Small enough that a flood on some sockets does not make the paced events late. */
enum { READY_AT_ONCE = 64, READ_BYTES = 256 * 1024 };

static int poller = -1;
static Conn *listener;

static int checked(int result, const char *what) {
    if (result >= 0) return result;
    perror(what);
    exit(1);
}

void *must(void *result, const char *what) {
    checked(result ? 0 : -1, what);
    return result;
}

/* Counted from the first call and never 0, so that it fits a stamp. */
int64_t now_us(void) {
    static int64_t origin;
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    int64_t us = t.tv_sec * 1000000 + t.tv_nsec / 1000;
    if (!origin) origin = us - 1;
    return us - origin;
}

void append(Bytes *bytes, const char *data, size_t len) {
    RESERVE(*bytes, len + 1);
    memcpy(bytes->at + bytes->len, data, len);
    bytes->len += len;
    bytes->at[bytes->len] = 0;
}

/* The value of a header in a NUL-terminated head; `name` is written as "\nname:". */
const char *header(const char *head, const char *name) {
    const char *line = strcasestr(head, name);
    if (!line) return NULL;
    line += strlen(name);
    return line + strspn(line, " ");
}

static void want(Conn *conn, int operation, uint32_t events) {
    struct epoll_event event = {.events = events, .data.ptr = conn};
    checked(epoll_ctl(poller, operation, conn->fd, &event), "epoll_ctl");
}

Conn *net_watch(int fd, const Role *role) {
    if (poller < 0) poller = checked(epoll_create1(0), "epoll_create1");
    Conn *conn = NEW(Conn);
    conn->fd = fd;
    conn->role = role;
    want(conn, EPOLL_CTL_ADD, EPOLLIN);
    return conn;
}

static int tcp_socket(void) {
    int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket"), on = 1;
    checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
    return fd;
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int net_listen(const Role *role) {
    int fd = tcp_socket();
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    checked(bind(fd, (struct sockaddr *)&address, size), "bind");
    checked(listen(fd, 4096), "listen");
    checked(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    listener = net_watch(fd, role);
    return ntohs(address.sin_port);
}

Conn *net_connect(int port, const Role *role) {
    int fd = tcp_socket();
    struct sockaddr_in address = loopback(port);
    int result = connect(fd, (struct sockaddr *)&address, sizeof address);
    if (errno != EINPROGRESS) checked(result, "connect");
    return net_watch(fd, role);
}

void net_close(Conn *conn) {
    close(conn->fd);
    conn->fd = -1;
    free(conn->in.at);
    free(conn->out.at);
    conn->in = conn->out = (Bytes){0};
}

/* A failed write takes no bytes; the next read of that socket reports the failure. */
static size_t write_some(Conn *conn, const char *data, size_t len) {
    ssize_t written = send(conn->fd, data, len, MSG_NOSIGNAL);
    return written < 0 ? 0 : written;
}

void net_send(Conn *conn, const char *data, size_t len) {
    if (!len) return;
    size_t written = conn->out.len ? 0 : write_some(conn, data, len);
    if (written == len) return;
    if (!conn->out.len) want(conn, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT);
    append(&conn->out, data + written, len - written);
}

static void on_writable(Conn *conn) {
    if (conn->out.len)
        conn->flushed +=
            write_some(conn, conn->out.at + conn->flushed, conn->out.len - conn->flushed);
    if (conn->flushed < conn->out.len) return;
    conn->flushed = conn->out.len = 0;
    want(conn, EPOLL_CTL_MOD, EPOLLIN);
    if (conn->role->drained) conn->role->drained(conn);
}

/* Have `drained` called on a later turn of the loop, after the other sockets have had theirs. */
void net_call_back(Conn *conn) { want(conn, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT); }

static void on_readable(Conn *conn) {
    static char buffer[READ_BYTES];
    ssize_t len = read(conn->fd, buffer, sizeof buffer);
    if (len > 0) {
        conn->role->received(conn, buffer, len);
    } else if (len == 0 || errno != EAGAIN) {
        net_close(conn);
        conn->role->closed(conn);
    }
}

static void on_connection(void) {
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK);
    if (fd >= 0 || errno == EMFILE) net_watch(checked(fd, "accept"), listener->role);
}

/* A negative timeout waits for a socket. */
void net_poll(int64_t timeout_us) {
    struct epoll_event ready[READY_AT_ONCE];
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000};
    int count = epoll_pwait2(poller, ready, READY_AT_ONCE, timeout_us < 0 ? NULL : &timeout, NULL);
    if (count < 0 && errno != EINTR) checked(count, "epoll_pwait2");
    for (int i = 0; i < count; i++) {
        Conn *conn = ready[i].data.ptr;
        if (conn == listener) {
            on_connection();
            continue;
        }
        if (conn->fd >= 0 && ready[i].events & ~EPOLLOUT) on_readable(conn);
        if (conn->fd >= 0 && ready[i].events & EPOLLOUT) on_writable(conn);
    }
}
