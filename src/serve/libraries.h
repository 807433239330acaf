/* libmicrohttpd and zlib, which only a server loads. */
#pragma once

#include <microhttpd.h>
#include <zlib.h>

// clang-format off
#define HTTP_FUNCTIONS(each) \
    each(MHD_add_response_header) each(MHD_create_post_processor) \
    each(MHD_create_response_from_buffer) each(MHD_create_response_from_callback) \
    each(MHD_destroy_post_processor) each(MHD_destroy_response) each(MHD_get_connection_info) \
    each(MHD_get_connection_values_n) each(MHD_http_unescape) each(MHD_post_process) each(MHD_queue_response) \
    each(MHD_set_connection_option) each(MHD_start_daemon) each(MHD_stop_daemon)
#define ZLIB_FUNCTIONS(each) each(inflate) each(inflateEnd) each(inflateInit2_) each(inflateReset)
// clang-format on
#define DECLARE_FUNCTION(name) __typeof__(name) *name;

extern struct served_libraries {
    HTTP_FUNCTIONS(DECLARE_FUNCTION)
    ZLIB_FUNCTIONS(DECLARE_FUNCTION)
} lib;

int libraries_load(void);
