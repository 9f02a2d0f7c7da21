/* The model: what a transfer should do, one element at a time. */
#include "model.h"

static bool is_complex(int type) { return type == ARMCI_ACC_CPL || type == ARMCI_ACC_DCP; }

int part_bytes(int type) {
  return type == ARMCI_ACC_INT || type == ARMCI_ACC_FLT || type == ARMCI_ACC_CPL ? 4 : 8;
}

int element_bytes(int type) { return part_bytes(type) * (is_complex(type) ? 2 : 1); }

/* Parts may lie at any address. */
typedef union __attribute__((packed, may_alias)) {
  int i;
  long l;
  float f;
  double d;
} Part;

void store_part(int type, void *to, long value) {
  Part *part = to;
  if (type == ARMCI_ACC_INT)
    part->i = value;
  else if (type == ARMCI_ACC_LNG)
    part->l = value;
  else if (part_bytes(type) == 4)
    part->f = value;
  else
    part->d = value;
}

static long load_part(int type, const void *from) {
  const Part *part = from;
  if (type == ARMCI_ACC_INT || type == ARMCI_ACC_LNG)
    return type == ARMCI_ACC_INT ? part->i : part->l;
  return part_bytes(type) == 4 ? (long)part->f : (long)part->d;
}

/* Never 0, so that no product is a negative zero. */
static int small_number(void) { return 2 * below(16) - 15; }

void fill_numbers(int type, void *to, size_t bytes) {
  for (size_t at = 0, step = part_bytes(type); at + step <= bytes; at += step)
    store_part(type, (char *)to + at, small_number());
}

static unsigned char pattern_byte(size_t at, int key) {
  return (uint32_t)(at + key * 7919u + 1) * 2654435761u >> 24;
}

void fill_pattern(void *to, size_t bytes, int key) {
  for (size_t at = 0; at < bytes; at++)
    ((unsigned char *)to)[at] = pattern_byte(at, key);
}

void check_pattern(const void *got, size_t bytes, int key) {
  for (size_t at = 0; at < bytes; at++)
    if (((const unsigned char *)got)[at] != pattern_byte(at, key))
      FAIL("byte %zu of %zu is not that of pattern %d", at, bytes, key);
}

void fill_bytes(void *to, size_t bytes) { fill_pattern(to, bytes, below(1 << 18)); }

Operation any_operation(Kind kind) {
  Operation operation = {.kind = kind, .scale = {1, 0}};
  operation.type = below(ACC_TYPES);
  operation.completion = below(COMPLETIONS);
  if (below(3) > 0)
    operation.scale[0] = small_number();
  if (is_complex(operation.type) && below(3) > 0)
    operation.scale[1] = small_number();
  return operation;
}

int length_unit(Operation operation) {
  return operation.kind == ACC ? element_bytes(operation.type) : 1;
}

int offset_unit(Operation operation) {
  return operation.kind == ACC ? part_bytes(operation.type) : 1;
}

void fill_for(Operation operation, void *to, size_t bytes) {
  if (operation.kind == ACC)
    fill_numbers(operation.type, to, bytes);
  else
    fill_bytes(to, bytes);
}

size_t extent(const Shape *shape, const int *stride) {
  size_t bytes = shape->count[0];
  for (int level = 0; level < shape->levels; level++)
    bytes += (size_t)(shape->count[level + 1] - 1) * stride[level];
  return bytes;
}

/* The stride of the shape's next level. Where the count is 1 it does not matter, and may be short. */
static int any_stride(const Shape *shape, const int *stride, int count, bool dense, int unit) {
  long inner = extent(shape, stride);
  if (count == 1 && below(2))
    return below(2) ? 0 : below(inner) / unit * unit;
  return dense || below(4) == 0 ? inner : inner + unit * any_size(40);
}

Shape any_shape(Operation operation, int levels, long room) {
  int unit = offset_unit(operation), element = length_unit(operation);
  for (;;) {
    Shape shape = {.count = {element * any_size(room / element / (1 << levels))}};
    bool dense_local = below(3) == 0, dense_remote = below(5) == 0, fits = true;
    for (int level = 0; level < levels && fits; level++) {
      int count = below(4) == 0 ? 1 : 1 + any_size(levels <= 2 ? 300 : levels <= 4 ? 8 : 2);
      shape.local_stride[level] = any_stride(&shape, shape.local_stride, count, dense_local, unit);
      shape.remote_stride[level] =
          any_stride(&shape, shape.remote_stride, count, dense_remote, unit);
      shape.count[++shape.levels] = count;
      fits = (long)extent(&shape, shape.local_stride) <= room &&
             (long)extent(&shape, shape.remote_stride) <= room;
    }
    if (fits)
      return shape;
  }
}

void model_row(Operation operation, char *local, char *remote, size_t bytes) {
  if (operation.kind != ACC) {
    memcpy(operation.kind == PUT ? remote : local, operation.kind == PUT ? local : remote, bytes);
    return;
  }
  int type = operation.type, part = part_bytes(type), step = element_bytes(type);
  long a = operation.scale[0], b = operation.scale[1];
  for (size_t at = 0; at < bytes; at += step) {
    char *real = remote + at, *imaginary = real + part;
    long x = load_part(type, local + at);
    long y = is_complex(type) ? load_part(type, local + at + part) : 0;
    store_part(type, real, load_part(type, real) + a * x - b * y);
    if (is_complex(type))
      store_part(type, imaginary, load_part(type, imaginary) + a * y + b * x);
  }
}

void model_strided(Operation operation, char *local, char *remote, const Shape *shape) {
  if (shape->levels == 0)
    return model_row(operation, local, remote, shape->count[0]);
  Shape inner = *shape;
  int level = --inner.levels;
  for (long i = 0; i < shape->count[level + 1]; i++)
    model_strided(operation, local + i * shape->local_stride[level],
                  remote + i * shape->remote_stride[level], &inner);
}
