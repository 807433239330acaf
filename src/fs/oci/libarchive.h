/* libarchive loads a dozen more libraries, which no other command should wait for. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

/* In a layer's tar, these hide a name of the layers below, and all names of a directory. */
#define TAR_WHITEOUT ".wh."
#define TAR_OPAQUE ".wh..wh..opq"

// clang-format off
#define LIBARCHIVE_FUNCTIONS(each) \
    each(archive_read_new) each(archive_read_support_format_tar) \
    each(archive_read_support_filter_gzip) each(archive_read_support_filter_zstd) \
    each(archive_read_support_filter_xz) each(archive_read_support_filter_bzip2) \
    each(archive_read_open_fd) each(archive_read_next_header) each(archive_read_data_into_fd) \
    each(archive_read_free) each(archive_error_string) each(archive_entry_pathname) \
    each(archive_entry_hardlink) each(archive_entry_symlink) each(archive_entry_stat) \
    each(archive_entry_xattr_reset) each(archive_entry_xattr_next) \
    each(archive_write_new) each(archive_write_set_format_pax) each(archive_write_open_fd) \
    each(archive_write_header) each(archive_write_data) each(archive_write_close) \
    each(archive_write_fail) each(archive_write_free) each(archive_entry_new) \
    each(archive_entry_free) each(archive_entry_copy_pathname) each(archive_entry_copy_hardlink) \
    each(archive_entry_copy_symlink) each(archive_entry_set_mode) each(archive_entry_set_uid) \
    each(archive_entry_set_gid) each(archive_entry_set_mtime) each(archive_entry_set_size) \
    each(archive_entry_xattr_add_entry)
// clang-format on
#define LIBARCHIVE_DECLARE(name) __typeof__(name) *name;

extern struct libarchive {
    LIBARCHIVE_FUNCTIONS(LIBARCHIVE_DECLARE)
} libarchive;

int libarchive_load(void);
