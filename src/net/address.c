#include "net/address.h"

#include <arpa/inet.h>

#include "base/scope.h"

static struct in6_addr mapped(const void *four)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(address.s6_addr + 12, four, 4);
    return address;
}

bool host_address(const char *host, struct in6_addr *address)
{
    struct in_addr four;
    if (inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, &four) == 1)
        return *address = mapped(&four), true;
    return inet_pton(AF_INET6, host, address) == 1;
}

struct in6_addr address_of(const struct sockaddr *socket)
{
    return socket->sa_family == AF_INET ? mapped(&((const struct sockaddr_in *)socket)->sin_addr)
                                        : ((const struct sockaddr_in6 *)socket)->sin6_addr;
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == 127);
}

static bool four_is_public(const uint8_t *bytes)
{
    /* This host, private, shared, link-local, special, multicast and reserved; then Azure's
     * metadata. */
    static const struct {
        uint32_t first;
        int bits;
    } closed[] = {{0x00000000, 8},  {0x7f000000, 8},  {0x0a000000, 8},  {0xac100000, 12},
                  {0xc0a80000, 16}, {0x64400000, 10}, {0xa9fe0000, 16}, {0xc0000000, 24},
                  {0xc6120000, 15}, {0xe0000000, 3},  {0xa83f8110, 32}};
    uint32_t address =
        (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    for (size_t i = 0; i < COUNT(closed); i++)
        if ((address ^ closed[i].first) >> (32 - closed[i].bits) == 0)
            return false;
    return true;
}

/* Of IPv6, only 2000::/3 is global. NAT64 and 6to4 carry an IPv4 address, and Teredo hides one. */
bool address_is_public(const struct in6_addr *address)
{
    static const uint8_t nat64[12] = {0, 0x64, 0xff, 0x9b}, teredo[4] = {0x20, 1};
    const uint8_t *bytes = address->s6_addr;
    if (IN6_IS_ADDR_V4MAPPED(address) || memcmp(bytes, nat64, sizeof nat64) == 0)
        return four_is_public(bytes + 12);
    if (bytes[0] == 0x20 && bytes[1] == 2)
        return four_is_public(bytes + 2);
    return bytes[0] >> 5 == 1 && memcmp(bytes, teredo, sizeof teredo) != 0;
}
