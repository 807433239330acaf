#include "net/dns.h"

enum { HEADER = 12, TYPE_A = 1, NO_SUCH_NAME = 3, LABEL_MAX = 63 };

size_t dns_parse(const uint8_t *query, size_t size, struct endpoint *name)
{
    char text[HOST_MAX + 1];
    size_t at = HEADER, length = 0;
    if (size < HEADER || query[2] & 0xf8 || query[4] || query[5] != 1)
        return 0;
    for (size_t label; at < size && (label = query[at]); at += label + 1) {
        if (label > LABEL_MAX || at + label >= size || length + label >= sizeof text)
            return 0;
        memcpy(text + length, query + at + 1, label);
        length += label;
        text[length++] = '.';
    }
    at += 5; /* the last label, the type and the class */
    return at <= size && endpoint_parse(text, length, name) && !name->port ? at : 0;
}

size_t dns_answer(uint8_t message[DNS_MESSAGE_MAX], size_t length, in_addr_t address)
{
    static const uint8_t record[] = {0xc0, HEADER, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4};
    bool answers = address && message[length - 4] == 0 && message[length - 3] == TYPE_A;
    message[2] = 0x84 | (message[2] & 1);
    message[3] = 0x80 | (address ? 0 : NO_SUCH_NAME);
    memset(message + 6, 0, HEADER - 6);
    if (!answers)
        return length;
    message[7] = 1;
    memcpy(message + length, record, sizeof record);
    memcpy(message + length + sizeof record, &address, sizeof address);
    return length + sizeof record + sizeof address;
}
