/* The operations that fill the table of strategies, file by file. */
#ifndef PINSHIM_STRATEGY_OPERATIONS_H
#define PINSHIM_STRATEGY_OPERATIONS_H

#include "shim/strategy/backing.h"

typedef void release_fn(struct backing *backing, enum ending ending);
typedef struct segment segment_fn(const struct backing *backing, size_t offset);

/*
 * backing.c: a backing of `size` bytes that begins with `model`, and is otherwise zero. NULL, with
 * the reason, if memory ran out.
 */
struct backing *backing_allocate(const struct backing *model, size_t size,
                                 struct explanation *explanation);

backing_create_fn native_create;
release_fn native_release;

backing_create_fn merged_create;

backing_create_fn shared_pages_create;
release_fn shared_pages_release;

backing_create_fn chunked_create;
release_fn chunked_release;
segment_fn chunked_segment;

backing_create_fn pageable_create;

backing_create_fn mapped_create;
release_fn mapped_release;
segment_fn mapped_segment;
void mapped_touch(struct backing *backing, size_t offset, size_t size, bool writes);
void mapped_open_to_kernels(struct backing *backing, bool writes);
void mapped_suspend(struct backing *backing);
bool mapped_resume(struct backing *backing);
bool mapped_rebuild(struct backing *backing, struct block *block);

backing_create_fn same_address_create;

#endif
