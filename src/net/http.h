/* The head of a request to the proxy, which comes from inside the sandbox. */
#pragma once

#include "net/rules.h"

enum { HEAD_MAX = 32768 };

struct http_request {
    struct endpoint target;
    bool is_tunnel;
    buffer head; /* for a plain request: as it goes to the server */
};

/* The length of the head with its empty line, or 0 if that has not come yet. */
size_t http_head_length(const char *data, size_t size);
/* With `for_proxy`, the header line that another proxy needs, the head keeps its whole URL. */
bool http_parse(const char *head, size_t size, const char *for_proxy, struct http_request *request);
