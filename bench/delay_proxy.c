/*
 * Usage: delay-proxy PORT MILLISECONDS
 *
 * Forward TCP connections to PORT on loopback as if it were a round trip of
 * MILLISECONDS away.  Prints the loopback port that it listens on.  Data is
 * late but not slow: each direction keeps reading while earlier data waits.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000
#define READ_SIZE (256 * 1024)

/* What one direction may hold: 6 GB/s at a round trip of 20 ms. */
#define MAX_QUEUED ((size_t) 64 * 1024 * 1024)

/* The result of one read; an empty one stands for the end of the stream. */
typedef struct Chunk
{
	struct Chunk *next;
	int64_t due;
	size_t size;
	char data[];
} Chunk;

typedef struct Direction
{
	int from;
	int to;
	Chunk *head;
	Chunk *tail;
	size_t queued;
	bool ended;
} Direction;

static uint16_t server_port;
static int64_t one_way_ns;

static _Noreturn void
fail(const char *what)
{
	perror(what);
	exit(1);
}

static int64_t
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static struct timespec
to_timespec(int64_t ns)
{
	return (struct timespec){.tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND};
}

static struct sockaddr_in
loopback(uint16_t port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void
receive_chunk(Direction *direction)
{
	char buffer[READ_SIZE];
	ssize_t received = recv(direction->from, buffer, sizeof(buffer), 0);
	size_t size = received > 0 ? (size_t) received : 0;
	Chunk *chunk = malloc(sizeof(Chunk) + size);

	if (!chunk)
		fail("malloc");
	*chunk = (Chunk){.due = now_ns() + one_way_ns, .size = size};
	memcpy(chunk->data, buffer, size);

	if (direction->tail)
		direction->tail->next = chunk;
	else
		direction->head = chunk;
	direction->tail = chunk;
	direction->queued += size;
	direction->ended = size == 0;
}

/* A failed send loses the chunk; the opposite direction passes the close on. */
static void
send_chunk(Direction *direction)
{
	Chunk *chunk = direction->head;

	if (chunk->size > 0)
		send(direction->to, chunk->data, chunk->size, MSG_NOSIGNAL);
	else
		shutdown(direction->to, SHUT_WR);
	direction->head = chunk->next;
	if (chunk == direction->tail)
		direction->tail = NULL;
	direction->queued -= chunk->size;
	free(chunk);
}

static void *
forward(void *argument)
{
	Direction *direction = argument;

	while (direction->head || !direction->ended)
	{
		bool has_room = !direction->ended && direction->queued < MAX_QUEUED;
		struct pollfd input = {.fd = has_room ? direction->from : -1, .events = POLLIN};
		int64_t wait = direction->head ? direction->head->due - now_ns() : NS_PER_SECOND;
		struct timespec timeout = to_timespec(wait > 0 ? wait : 0);

		if (ppoll(&input, 1, &timeout, NULL) > 0)
			receive_chunk(direction);
		if (direction->head && direction->head->due <= now_ns())
			send_chunk(direction);
	}
	return NULL;
}

static void
serve(int client)
{
	struct sockaddr_in address = loopback(server_port);
	struct timespec handshake = to_timespec(2 * one_way_ns);
	int server = socket(AF_INET, SOCK_STREAM, 0);
	Direction upstream = {.from = client, .to = server};
	Direction downstream = {.from = server, .to = client};
	pthread_t thread;
	int on = 1;

	nanosleep(&handshake, NULL);
	if (server < 0 || connect(server, (struct sockaddr *) &address, sizeof(address)) != 0)
		fail("connect");
	setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));

	if (pthread_create(&thread, NULL, forward, &upstream) != 0)
		fail("pthread_create");
	forward(&downstream);
	pthread_join(thread, NULL);
}

int
main(int argc, char **argv)
{
	struct sockaddr_in address = loopback(0);
	socklen_t length = sizeof(address);
	int listener;

	if (argc != 3)
	{
		fprintf(stderr, "usage: delay-proxy PORT MILLISECONDS\n");
		return 2;
	}
	server_port = (uint16_t) strtol(argv[1], NULL, 10);
	one_way_ns = strtol(argv[2], NULL, 10) * (NS_PER_SECOND / 1000) / 2;

	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *) &address, length) != 0 ||
		listen(listener, SOMAXCONN) != 0 ||
		getsockname(listener, (struct sockaddr *) &address, &length) != 0)
		fail("listen");
	printf("%d\n", ntohs(address.sin_port));
	fflush(stdout);

	/* A process per connection, which ends when both of its peers have closed. */
	signal(SIGCHLD, SIG_IGN);
	for (;;)
	{
		int client = accept(listener, NULL, NULL);

		if (client < 0)
			fail("accept");
		if (fork() == 0)
		{
			close(listener);
			serve(client);
			return 0;
		}
		close(client);
	}
}
