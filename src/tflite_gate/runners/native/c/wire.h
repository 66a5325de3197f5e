/* The files of calls and replies, which ../wire.py writes and reads.
 *
 *   number   32 bits, little-endian
 *   blob     its size as a number, then its bytes
 *   text     a blob that ends in NUL
 *   value    rank, each dimension, blob
 *   call     continues, signature (empty for the main graph), input count, each input's name and value,
 *            output count, each output's name
 *   reply    0 and each output's value, or 1 and a blob that says why the runtime rejected the call
 */
#pragma once

#include "libc.h"

enum { HIGHEST_RANK = 32 };

typedef struct {
    const char *name;
    int32_t rank;
    int shape[HIGHEST_RANK];
    const void *data;
    size_t size;
} Value;

/* Points into its reader, and lasts until the next call is read. */
typedef struct {
    bool continues;
    const char *signature;
    int32_t input_count, output_count;
    Value *inputs, *outputs;
} Call;

typedef struct {
    char *content;
    size_t size, position;
    Call call;
} Reader;

Reader reader_open(const char *path);
const Call *read_call(Reader *reader); /* NULL at the end */
void reader_close(Reader *reader);

FILE *writer_open(const char *path);
void write_number(FILE *file, int32_t number);
void write_blob(FILE *file, const void *data, size_t size);
void writer_close(FILE *file);
