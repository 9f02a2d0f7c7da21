/* A plain model of ARMCI's transfers, and one way to issue each of their forms. */
#ifndef MODEL_H
#define MODEL_H

#include "check.h"

enum { ACC_TYPES = 6, MAX_LEVELS = 8 };

typedef enum { PUT, GET, ACC } Kind;
typedef enum { BLOCKING, WAITED, TESTED, WAIT_PROC, WAIT_ALL, COMPLETIONS } Completion;

/* Values are small whole numbers, so that sums of every type are exact in any order. */
typedef struct {
  Kind kind;
  int type;     /* ARMCI_ACC_*, for ACC */
  int scale[2]; /* real and imaginary */
  Completion completion;
} Operation;

typedef struct {
  int levels, count[MAX_LEVELS + 1], local_stride[MAX_LEVELS], remote_stride[MAX_LEVELS];
} Shape;

int element_bytes(int type);
/* Half an element for the complex types. This is all the alignment that an element needs. */
int part_bytes(int type);
void store_part(int type, void *to, long value);
void fill_numbers(int type, void *to, size_t bytes);
void fill_bytes(void *to, size_t bytes);
/* Bytes that another rank can work out from `key`. */
void fill_pattern(void *to, size_t bytes, int key);
void check_pattern(const void *got, size_t bytes, int key);

Operation any_operation(Kind kind);
/* The unit of an operation's lengths, and of its offsets. */
int length_unit(Operation operation);
int offset_unit(Operation operation);
void fill_for(Operation operation, void *to, size_t bytes);

/* A shape whose rows do not overlap, and which spans at most `room` bytes on each side. */
Shape any_shape(Operation operation, int levels, long room);
size_t extent(const Shape *shape, const int *stride);

/* What the operation should do. `remote` is a local stand-in for the target's memory. */
void model_row(Operation operation, char *local, char *remote, size_t bytes);
void model_strided(Operation operation, char *local, char *remote, const Shape *shape);

/* These return once the operation is locally complete. Like real callers, they overwrite their
 * arguments as soon as the call returns, before any wait. */
void issue_contiguous(Operation operation, void *local, void *remote, int bytes, int target);
void issue_strided(Operation operation, void *local, void *remote, const Shape *shape, int target);
/* Frees the pointer arrays of the descriptors, which come from new_vector. */
void issue_vector(Operation operation, armci_giov_t *vectors, int count, int target);
/* A descriptor with room for `length` segments, and one segment's two ends. */
armci_giov_t new_vector(int bytes, int length);
void set_segment(Operation operation, armci_giov_t *vector, int index, void *local, void *remote);

#endif
